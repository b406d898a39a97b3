import pytest


@pytest.fixture(autouse=True)
def simulations_use_one_core(one_core):
    pass
