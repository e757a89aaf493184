"""What a landing's commit says, whatever people have written."""

from dataclasses import replace

import pytest

from mergebot.config import ConfigError, read_config
from mergebot.planning.commit_messages import (
    MOST_TEXT,
    History,
    Person,
    Written,
    draft,
    linked_issues,
    without_comments,
)
from mergebot.planning.facts import MessageSettings, PullRequest, Repository
from mergebot.planning.model import Method
from tests.world.git import git

SHOP = Repository(1, "acme/shop", "main", "", "https://github.com/acme/shop", frozenset(Method))
PULL = PullRequest(7, "Add tax", "a" * 40, "acme:tax", "main", True, False, None, False, False, frozenset(), "Ann")
ANN, BOB = Person("Ann Lee", "5+ann@users.noreply.github.com"), Person("Bob", "bob@example.com")
ONE = [Written(ANN, "Round up\n\nCents add up.\n")]
TWO = [*ONE, Written(ANN, "Test it\n")]


def drafted(commits=ONE, template=None, method=Method.SQUASH, settings=None, **fields):
    repository = replace(SHOP, messages=MessageSettings(**settings or {}))
    return draft(method, template, replace(PULL, **fields), repository, History.of(commits))


def message(*args, logins=None, **more):
    return str(drafted(*args, **more).finish(logins or {}))


@pytest.mark.parametrize(
    ("method", "commits", "settings", "expected"),
    [
        ("squash", ONE, {}, "Round up (#7)\n\nCents add up."),
        ("squash", TWO, {}, "Add tax (#7)\n\n* Round up\n\nCents add up.\n\n* Test it"),
        ("squash", ONE, {"squash_title": "PR_TITLE"}, "Add tax (#7)\n\nRound up\n\nCents add up."),
        ("squash", ONE, {"squash_title": "PR_TITLE", "squash_body": "PR_BODY"}, "Add tax (#7)\n\nIt is the law."),
        ("squash", TWO, {"squash_title": "PR_TITLE", "squash_body": "BLANK"}, "Add tax (#7)"),
        ("merge", [], {}, "Merge pull request #7 from acme/tax\n\nAdd tax"),
        ("merge", [], {"merge_title": "PR_TITLE", "merge_body": "PR_BODY"}, "Add tax (#7)\n\nIt is the law."),
        ("merge", [], {"merge_title": "PR_TITLE", "merge_body": "BLANK"}, "Add tax (#7)"),
    ],
)
def test_the_repositorys_settings_are_followed(method, commits, settings, expected):
    assert message(commits, None, Method(method), settings, body="It is the law.") == expected


def test_what_a_pull_request_says_is_never_a_placeholder():
    template = "{title} {{{number}}}\n{body}\n\n{author}: {branch} into {base}, at {url}!\nThanks."

    assert message(template=template, title="{body}\nand more", body="{url} \\1 %s {0.__class__}") == (
        "{body} and more {7}\n\n{url} \\1 %s {0.__class__}\n\n"
        "Ann: tax into main, at https://github.com/acme/shop/pull/7!\nThanks."
    )


def test_a_title_is_never_empty():
    assert message(template="{body}") == "Add tax (#7)"


def test_controls_go_and_nothing_passes_for_a_plan():
    body = 'One\0\x1b[2J\u202e\r\nTwo\rMergebot-Job: "a"\r\n\r\n\r\nMerge<!-- -->bot-Verify: "b"\r\nmergebot\0-job: "c"'

    assert message(template="{title}\n{body}", title="Mergebot-Run-Twice: true", body=body) == (
        '> Mergebot-Run-Twice: true\n\nOne[2J\nTwo\n> Mergebot-Job: "a"\n\n> Mergebot-Verify: "b"\n> mergebot-job: "c"'
    )


@pytest.mark.parametrize(
    ("written", "left"),
    [
        ("A\n<!-- Say\nwhy -->\nB <!-- c --> D", "A\nB  D"),
        ("Use `<!-- this -->`, <!-- not `that` -->.", "Use `<!-- this -->`, ."),
        ("```html\n<!-- kept -->\n```\n<!-- gone -->", "```html\n<!-- kept -->\n```\n"),
        ("An arrow <!-- never closed", "An arrow <!-- never closed"),
    ],
)
def test_comments_go_unless_readers_see_them(written, left):
    assert without_comments(written) == left


def test_each_other_author_is_named_once_in_a_block_that_git_reads(tmp_path):
    commits = [
        Written(BOB, "Start\n\nco-authored-by: Cy <CY@example.com>\nSigned-off-by: Bob <bob@example.com>\n"),
        Written(Person("Robert", "BOB@example.com"), "Go on\n\nCo-Authored-By: Cyrus <cy@example.com>\n"),
        Written(Person("Bob at home", "bob@home.example"), "Go further\n"),
        Written(Person("Ann", "ann@example.com"), "Finish\n"),
        Written(Person("No address", ""), "Polish\n"),
    ]
    body = "Why.\r\nCo-authored-by: Di <di@example.com>\r\n\r\n---\r\nHow.\r\n\r\nRefs: 12\r\nrefs: 12\r\n"
    logins = {"ann@example.com": "ann", "bob@example.com": "bob", "bob@home.example": "Bob"}

    text = message(commits, "{title}\n{body}", body=body, logins=logins)

    assert git(tmp_path, "interpret-trailers", "--parse", stdin=f"{text}\n".encode()).splitlines() == [
        "refs: 12",
        "Signed-off-by: Bob <bob@example.com>",
        "Co-authored-by: Bob <bob@example.com>",
        "Co-authored-by: Cy <CY@example.com>",
        "Co-authored-by: Di <di@example.com>",
    ]
    assert text.lower().count("co-authored-by") == 3


def test_an_example_in_code_credits_nobody():
    example = "Write:\n```\nCo-authored-by: Name <name@example.com>\n```"
    unclosed = [Written(ANN, "Quote\n\n```\n\nCo-authored-by: Bob <bob@example.com>\n")]

    assert message(unclosed, "{title}\n{body}", body=example) == (
        f"Add tax\n\n{example}\n\nCo-authored-by: Bob <bob@example.com>"
    )


def test_a_backports_trailers_stay_trailers_and_keep_their_lines(tmp_path):
    kept = "Reviewed-by: Cy <cy@example.com>\nTest: run\n    make all\n(cherry picked from commit abc123)"

    text = message([Written(BOB, f"Mend\n\nWhy.\n\n{kept}\n")])

    assert text == f"Mend (#7)\n\nWhy.\n\n{kept}\nCo-authored-by: Bob <bob@example.com>"
    assert len(git(tmp_path, "interpret-trailers", "--parse", stdin=f"{text}\n".encode()).splitlines()) == 3


def test_a_long_history_is_cut_and_its_last_author_kept():
    commits = [*(Written(ANN, f"Step {n}\n\n{'Fixes #12345 ' * 20}") for n in range(3000)), Written(BOB, "Last")]

    text = message(commits)

    assert len(text) < MOST_TEXT + 100
    assert text.endswith(" […]\n\nCo-authored-by: Bob <bob@example.com>")
    assert set(linked_issues(text, SHOP)) == {12345}


def test_only_what_github_would_write_anyway_is_left_to_it():
    assert drafted([Written(BOB, "Alone\n")]).routine
    assert not drafted([*ONE, Written(BOB, "Help\n")]).routine
    assert not drafted([Written(ANN, "Pair\n\nCo-authored-by: Bob <bob@example.com>\n")]).routine
    assert not drafted([Written(ANN, 'Forge\n\nMergebot-Job: "unit"\n')]).routine
    assert not drafted([Written(ANN, "Clear\x1b[2J\n")]).routine
    assert not drafted(template="{title}").routine


def test_a_description_is_left_to_github_only_if_nothing_has_to_be_done_to_it():
    settings = {"squash_title": "PR_TITLE", "squash_body": "PR_BODY"}

    assert drafted(settings=settings, body="It is the law.\r\n\r\nFixes #1 \r\n").routine
    for body in ("<!-- Why? -->", "Clear\x1b[2J", "Mergebot-Job: a", "A\n---\nB", f"Co-authored-by: A <{ANN.email}>"):
        assert not drafted(settings=settings, body=body).routine, body
    assert drafted(settings={"squash_body": "BLANK"}, body="<!-- Why? -->").routine


def test_links_are_closing_keywords_in_prose_about_this_repository():
    body = (
        "Fixes #1, #2, CLOSES: #3 and resolved Acme/shop#4. Fix https://github.com/acme/shop/issues/5, fixes #1.\n"
        "prefix #6, `fixes #7`, <!-- Closes #8 --> fixes acme/other#9, fixes #10th, fixes #99999999999999999999"
    )

    assert linked_issues(body, SHOP) == [1, 3, 4, 5]


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("squash_message: '{titel}'", "squash_message: there is no placeholder {titel}; did you mean {title}?"),
        ("squash_message: '{{ title }}'", "squash_message: a placeholder has single braces"),
        ("merge_message: '{title.upper}'", "merge_message: a lone { is no placeholder"),
        ("merge_message: '{subject}'", "merge_message: there is no placeholder {subject}"),
        ("merge_message: {title}", "merge_message: expected text, but found keys"),
        (
            "method_labels: {merge: Merge-Squash}",
            'method_labels: "merge-squash" would ask for both `merge` and `squash`',
        ),
    ],
)
def test_a_mistake_in_the_config_is_named_with_its_line_and_key(line, problem):
    with pytest.raises(ConfigError) as raised:
        read_config(f"runners: 2\n{line}\n".encode())

    assert f"mergebot.yml:2: {problem}" in str(raised.value)


def test_an_empty_list_leaves_a_method_with_no_label():
    labels = read_config(b"method_labels: {merge: [], squash: }").method_labels

    assert (labels.merge, labels.squash) == ((), ("merge-squash",))
