import pytest

from tests.verify.cloud import serving
from tests.verify.user import User


@pytest.fixture
def user(tmp_path):
    return User(tmp_path)


@pytest.fixture
def hasty(monkeypatch):
    """For steps that do not read the clock."""
    monkeypatch.setattr("mergebot.verification.trials.trial.APART_SECONDS", 0)


@pytest.fixture
def cloud(user):
    with serving() as cloud:
        user.environment["API_URL"] = cloud.url
        yield cloud
