import pytest

from mergebot.planning.commit_messages import for_one_push


@pytest.mark.parametrize(
    ("messages", "written"),
    [
        (["A", "B [CI SKIP]"], ["A", "B (CI SKIP)"]),
        (["A [no ci]", "B"], ["A (no ci)", "B"]),
        (["A", "B\n\nskip-checks:true"], ["A", "B\n\n(skip-checks:true)"]),
        (["A ***NO_CI***", "B [skip actions] [skip-ci]"], ["A (NO_CI)", "B (skip actions) (skip-ci)"]),
        (["A", "B [skip changelog]"], None),
        (["A [skip ci]", "B [actions skip]"], None),
        (["A [skip azp]"], None),
    ],
)
def test_a_marker_holds_only_if_every_member_of_the_push_has_one(messages, written):
    assert for_one_push(messages) == (written or messages)
