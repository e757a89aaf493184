import pytest

from mergebot.planning.model import Evidence, Job, Survey
from mergebot.planning.rule import prove


def survey(**digests):
    return Survey("tree", {name: Job(name, expires=100) for name in digests}, digests)


def evidence(digest, passed=True, at=0):
    return {digest: Evidence("job", digest, passed, "run", "commit", at)}


BASE = survey(api="a1", web="w1")


def test_only_the_jobs_whose_digests_change_need_evidence():
    [proof] = prove(BASE, survey(api="a2", web="w1"), evidence("a2"), now=99)

    assert proof.digest == "a2"


@pytest.mark.parametrize(
    ("tree", "known"),
    [
        pytest.param(survey(api="a2", web="w1"), {}, id="none"),
        pytest.param(survey(api="a2", web="w1"), evidence("a1"), id="for another digest"),
        pytest.param(survey(api="a2", web="w1"), evidence("a2", passed=False), id="a failure"),
        pytest.param(survey(api="a2", web="w1"), evidence("a2", at=-50), id="expired"),
        pytest.param(survey(api="a2", web="w2"), evidence("a2"), id="for one job of two"),
        pytest.param(survey(api="a1", web="w1", new="n1"), {}, id="none for a new job"),
        pytest.param(survey(), {}, id="no job at all"),
    ],
)
def test_nothing_lands_on_such_evidence(tree, known):
    assert prove(BASE, tree, known, now=50) is None
