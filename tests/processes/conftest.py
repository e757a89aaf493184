import pytest

from tests import services
from tests.processes.fleet import Fleet
from tests.processes.shop import Shop


@pytest.fixture
def shop(tmp_path):
    with Shop(tmp_path) as shop:
        yield shop


@pytest.fixture
def database_url():
    with services.shared_postgres().database() as url:
        yield url


@pytest.fixture
def redis():
    with services.Redis() as redis:
        yield redis


@pytest.fixture
def fleet(shop, database_url, redis):
    with Fleet(shop, database_url=database_url, redis_url=redis.url) as fleet:
        yield fleet
    assert not fleet.logged(redis.password, services.shared_postgres().password)
