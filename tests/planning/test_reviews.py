"""Whether reviews suffice, with and without a decision of GitHub's."""

import pytest

from mergebot.engine.pulls.code_owners import owners_of
from mergebot.planning.facts import PullRequest, Reviews, Rules
from mergebot.planning.pulls.eligibility import obstacles


def waits(decision=None, approvers="", owners="", author="al", **rules):
    pull = PullRequest(1, "", "h", "", "main", True, False, None, False, False, frozenset(), author)
    owned = frozenset(frozenset(one.split()) for one in owners.split(",") if one)
    reviews = Reviews(frozenset(approvers.split()), decision=decision, owners=owned)
    return bool(obstacles(pull, Rules(requires_review=True, **rules), reviews, {}))


@pytest.mark.parametrize(
    ("facts", "expected"),
    [
        ({}, False),
        ({"decision": "REVIEW_REQUIRED", "approvers": "ada", "approvals": 1}, True),
        ({"decision": "CHANGES_REQUESTED", "approvers": "ada"}, True),
        ({"decision": "APPROVED", "approvers": "ada", "approvals": 2}, True),
        ({"owners": "@ada @bo", "approvers": "Bo"}, False),
        ({"owners": "@ada, @bo", "approvers": "bo"}, True),
        ({"owners": "@acme/core"}, True),
        ({"owners": "@acme/core", "approvers": "bo"}, False),
        ({"owners": "@acme/core", "approvers": "bo", "may_skip_reviews": True}, True),
        ({"last_push_approval": True}, True),
        ({"last_push_approval": True, "approvers": "bo"}, False),
        ({"last_push_approval": True, "approvers": "bo", "may_skip_reviews": True}, True),
        ({"author": "Copilot", "approvals": 1, "approvers": "ada"}, True),
        ({"author": "Copilot", "approvals": 1, "approvers": "ada bo"}, False),
        ({"author": "Copilot", "approvals": 1, "approvers": "ada", "decision": "APPROVED"}, False),
    ],
)
def test_a_change_waits_unless_its_reviews_are_known_to_suffice(facts, expected):
    assert waits(**facts) == expected


@pytest.mark.parametrize(
    ("text", "owned", "free"),
    [
        ("*.js @Ada # scripts", "a/b.js", "a/b.json"),
        ("/docs/ @ada", "docs/a/b", "a/docs/b"),
        ("docs/ @ada", "a/docs/b", "docs"),
        ("docs/* @ada", "docs/a", "docs/a/b"),
        ("**/logs @ada", "a/logs/b", "a/blogs/b"),
        ("a/**/z @ada", "a/z", "b/a/z"),
        ("v?.c++ @ada", "v1.c++", "v12.c++"),
        (r"my\ files @ada", "my files/a", "my"),
        ("* @ada\n/vendor/", ".hidden/a", "vendor/a"),
        ("* @bo\n* @ada\n/a nobody\n/b", "a", "b"),
    ],
)
def test_the_last_line_that_matches_names_the_owners(text, owned, free):
    assert (owners_of(text, [owned]), owners_of(text, [free])) == ({frozenset({"@ada"})}, set())
