"""A disturbed run is excused what varies between undisturbed runs, and nothing else."""

import sys

import pytest

from mergebot.verification.trials.noise import without_noise
from tests.verify.user import places

pytestmark = pytest.mark.usefixtures("hasty")
ONE, TWO, THREE = (f"2026-01-0{day} 10:00:0{day}" for day in (1, 2, 3))


@pytest.mark.parametrize(
    ("first", "again", "seen", "agrees"),
    [
        (f"tea|300|{ONE}", f"tea|300|{TWO}", f"tea|300|{THREE}", True),
        (f"tea|300|{ONE}", f"tea|300|{TWO}", f"tea|30000|{THREE}", False),
        (f"due {ONE}, at {TWO}", f"due {ONE}, at {THREE}", f"due {THREE}, at {THREE}", False),
        ("pid=71 price=3", "pid=96 price=3", "pid=104 price=3", True),
        ("pid=71 price=3", "pid=96 price=3", "pid=104 price=9", False),
        ("tea 3\npid 71", "tea 3\npid 96", "tea 9\npid 80", False),
        ("tea 3\ncake 5", "cake 5\ntea 3", "cake 5\ntea 3", True),
        ("tea 3\ncake 5", "cake 5\ntea 3", "cake 3\ntea 5", False),
        ("a\nb\npid 71", "a\nb\npid 96", "b\na\npid 80", False),
        ("3,1798677957.25", "3,1798677960.5", "3,1.79867795812345671654e+09", True),
        ("3 'ab_c'", "3 'x-9'", "3 '-q-Z'", True),
        ("tea/300/71", "tea/300/96", "tea/900/80", False),
        ("id 71", "id 96", "id 80\nid 81", False),
        ("71 tea 3\n72 cake 5", "96 cake 5\n97 tea 3", "80 tea 9\n81 cake 5", None),
        ("one line", "two\nlines", "another", None),
    ],
)
def test_only_the_values_that_vary_are_left_out(first, again, seen, agrees):
    both = without_noise(first, again, seen)
    assert (both and both[0] == both[1]) is agrees


MIGRATE = """
import sqlite3, sys, time
shop = sqlite3.connect("shop.db", isolation_level=None)
shop.executescript("CREATE TABLE IF NOT EXISTS prices AS SELECT 3 AS price; CREATE TABLE IF NOT EXISTS done (at)")
if not shop.execute("SELECT * FROM done").fetchall():
    shop.executescript(sys.argv[1] + "; UPDATE prices SET price = price * 100")
    time.sleep(0.2)
    shop.execute("INSERT INTO done VALUES (?)", [time.time()])
    shop.commit()
"""


@pytest.mark.parametrize(("opening", "safe"), [("SELECT 1", False), ("BEGIN", True)])
def test_a_column_of_times_does_not_hide_prices_that_were_multiplied_twice(user, opening, safe):
    user.write({"migrate.py": MIGRATE})

    report = user.verify("--kills", 6, "--", sys.executable, "-S", "migrate.py", opening)

    assert (report.idempotent, report.resumable) == (True, safe)
    assert safe or "30000" in report.findings[0].diff
    assert f"Tried 6 kills: {report.kills} landed" in report.grounds["resumable"]


def test_a_member_of_an_archive_is_held_to_its_content(user):
    script = "test -e a.tgz || { echo $$ > pid; echo -n 1 >> n; sleep 0.2; tar czf part n pid; mv part a.tgz; }"
    assert places(user.verify("--kills", 3, "--output", "a.tgz", sh=script), "resumable") == {"a.tgz!n"}


def test_of_a_binary_file_that_always_differs_it_could_not_tell(user):
    script = r"test -e key || { printf '\0%08d' $$ > part; sleep 0.2; mv part key; }"
    report = user.verify("--kills", 2, sh=script)
    assert (report.resumable, "key" in report.reasons["resumable"]) == (None, True)
