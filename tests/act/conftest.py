import pytest

from tests import services
from tests.sandbox.conftest import clock, http, shop  # noqa: F401


@pytest.fixture(scope="session", autouse=True)
def _act_is_wanted():
    if not services.WANTED:
        pytest.skip("needs act: run `make test-services`")
