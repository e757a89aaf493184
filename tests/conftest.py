import gc
import os
import sys
from pathlib import Path

import pytest

from tests.github import description
from tests.github.conformance import watch

# With the tests marked `slow`, these are left to `make test-slow`, so that `make test` stays under five minutes.
SLOW = (
    "tests/acceptance/test_demo.py",
    "tests/chaos/test_record.py",
    "tests/control/test_comments.py",
    "tests/control/test_freezes.py",
    "tests/scenarios/test_batches.py",
    "tests/scenarios/test_blame.py",
    "tests/scenarios/test_flakes.py",
    "tests/scenarios/test_gate.py",
    "tests/scenarios/test_housekeeping.py",
    "tests/scenarios/test_quarantine.py",
    "tests/scenarios/test_recovery.py",
    "tests/scenarios/test_reruns.py",
    "tests/scenarios/test_scheduling.py",
    "tests/scenarios/test_transcript.py",
    "tests/scenarios/test_trouble.py",
    "tests/web/test_pages.py",
)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.nodeid.startswith(SLOW):
            item.add_marker(pytest.mark.slow)


collect_ignore = ["live"]  # only `make test-live` runs it


def pytest_collection_finish():
    if description.is_here() and (gateway := sys.modules.get("mergebot.testing.sandbox.gateway")):
        gateway.Gateway.handle = watch.around(gateway.Gateway.handle)
    gc.freeze()  # or each full collection walks all that was imported
    gc.set_threshold(20_000)


@pytest.fixture(autouse=True)
def _requests_are_as_github_describes_them():
    yield
    if problems := watch.take():
        pytest.fail("\n".join(["The bot's requests differ from GitHub's description:", *problems]), pytrace=False)


@pytest.fixture(scope="session")
def shared():
    """The folder of reference material beside the repository, which is read in place and never copied in."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not folder.is_dir():
        reason = "needs the reference material in ../shared, which is absent"
        if os.environ.get("MERGEBOT_REQUIRE_SHARED") == "1":
            pytest.fail(f"{reason} (MERGEBOT_REQUIRE_SHARED=1)")
        pytest.skip(reason)
    return folder
