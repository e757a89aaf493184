import pytest

from mergebot.diagnosis.findings import Cause, Finding
from mergebot.doctor import Diagnosis
from mergebot.web.dashboard.first_steps import steps
from tests.web.visitor import SHOP, Visitor


@pytest.mark.parametrize(
    ("stalls", "notes", "complete", "done"),
    [
        ([], [Cause.EVENT, Cause.UNCOVERED], True, [True, True, True, True, True]),
        ([Cause.TRIGGER, Cause.UP_TO_DATE], [Cause.UNENFORCED], True, [True, True, False, False, False]),
        ([Cause.NO_JOBS], [], True, [True, False, None, None, None]),
        ([Cause.PERMISSION], [], False, [False, None, None, None, None]),
    ],
)
def test_a_step_is_done_only_if_the_doctor_has_seen_it(stalls, notes, complete, done):
    findings = [Finding(cause, "place", "Problem.", "Fix.", stalls=cause in stalls) for cause in (*stalls, *notes)]

    assert [step.done for step in steps(Diagnosis("main", findings, complete))] == done


def test_findings_are_for_writers_and_an_installed_app_is_not_named_to_strangers(world):
    world.sweep()
    reader, stranger = Visitor(world).sign_in(world.user("ada", "read")), Visitor(world)

    assert not [path for path in ("/", f"{SHOP}/checklist") if "Land a pull request" in reader.open(path).text]
    assert "Land a pull request" in Visitor(world).sign_in().open("/").text
    for path in ("/setup", "/setup/confirm?state=1", "/setup/callback?code=1&state=1"):
        page = stranger.open(path)
        assert (page.status, page.forms, set(page.links)) == (200, [], {"#main", "/"})
    assert stranger.http.post("/setup", data={"public_url": "http://localhost"}).headers["location"] == "/setup"
    assert not [one for one in world.sandbox.requests if "app-manifests" in one.path]
