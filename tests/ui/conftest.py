import pytest

from fairrec.hosting import web


@pytest.fixture(scope="module")
def shared_home(tmp_path_factory):
    return tmp_path_factory.mktemp("home")


@pytest.fixture
def service(shared_home, home, monkeypatch):
    monkeypatch.setenv("FAIRREC_HOME", str(shared_home))
    web.service.cache_clear()
    yield web.service()
    web.service().queue.cancel_all()
