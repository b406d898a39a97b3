import pytest

from fairrec.hosting.service import Service
from fairrec.store.config import Config


@pytest.fixture
def service(home):
    service = Service(Config(home=home))
    yield service
    service.queue.cancel_all()
