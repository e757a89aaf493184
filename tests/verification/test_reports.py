"""Reading a stored report, and showing one that holds hostile text."""

import json
from html.parser import HTMLParser

import pytest
from markdown_it import MarkdownIt

from mergebot.verification.model import BadReport, Question, Report
from mergebot.verification.render import as_html, as_markdown, as_text, lead

NASTY = "\x1b[31m\x1b]8;;x\x07\x9b2J\u202e@all [a](http://e.test) <script>1</script> `` | \n```\n::error::x\n@all #1"


def stored(text, count=1):
    """A report of format 1. Never change its fields: every later release has to read it."""
    write = {"method": text, "url": text, "status": 201, "idempotency_key": text, "fault": text}
    run = {"label": text, "question": "idempotent", "exit_status": 1, "seconds": 1.5, "output": text, "probe": text}
    run |= {"writes": [write] * min(count, 3), "outputs": [{"path": text, "digest": text, "size": 1}]}
    finding = {"question": "idempotent", "cause": "exit_status"}
    finding |= dict.fromkeys(["where", "summary", "diff", "remedy"], text)
    return {
        "format": 1,
        **dict.fromkeys(["step", "command", "digest", "definition_digest", "commit"], text),
        "asked": ["idempotent", "reproducible"],
        "idempotent": False,
        "reproducible": None,
        "resumable": None,
        "concurrent": None,
        "reasons": {"reproducible": text},
        "findings": [finding] * count,
        "runs": [run] * count,
        "not_observed": [text] * count,
    }


def report(text, count=1):
    return Report.parse(json.dumps(stored(text, count), ensure_ascii=False))


def test_format_1_is_read_and_written_as_it_was():
    assert json.loads(report("text").as_json()).items() >= stored("text").items()


def test_what_a_later_release_adds_does_not_stop_this_one():
    later = stored("text") | {"colour": "red"}
    later["findings"][0]["cause"] = "moon_phase"
    assert Report.parse(json.dumps(later)).findings[0].cause == "unknown"


@pytest.mark.parametrize(
    ("data", "complaint"),
    [
        (b"\xff{", "not JSON"),
        ("[" * 100_000, "not JSON"),
        ("[]", "no `format`"),
        ('{"format": 2}', "has format 2"),
        ('{"format": 1, "command": "x", "idempotent": "yes"}', "`idempotent` is wrong"),
        (" " * 17 * 2**20, "larger than 16 MiB"),
    ],
    ids=range(6),
)
def test_a_bad_report_is_refused_with_the_cause(data, complaint):
    with pytest.raises(BadReport, match=complaint):
        Report.parse(data)


@pytest.mark.parametrize("render", [as_text, as_markdown, as_html])
def test_every_form_tells_not_asked_from_could_not_tell_and_has_no_escapes(render):
    shown = render(report(NASTY))
    assert not report(NASTY).was_asked(Question.RESUMABLE)
    assert "could not tell" in shown.lower()
    assert "--crash" in shown
    assert "--fresh" not in shown
    assert not set(shown) & set("\x1b\x9b\x07\u202e")


def test_text_holds_no_command_for_github_actions():
    assert not any(line.strip().startswith("::") for line in as_text(report("::error::x\n" * 30)).splitlines())


@pytest.mark.parametrize(
    ("text", "count"), [(NASTY, 1), (NASTY * 40 + "`" * 500, 100), ("😀@all" * 900, 100)], ids=range(3)
)
def test_markdown_keeps_their_text_in_code_and_fits_a_check_run(text, count):
    markdown = as_markdown(report(text, count))
    blocks = MarkdownIt().enable("table").parse(markdown)
    tokens = [token for block in blocks for token in block.children or [block]]
    assert not any("@all" in token.content for token in tokens if token.type not in ("fence", "code_inline"))
    assert "link_open" not in {token.type for token in tokens}
    assert len(markdown.encode()) < 65_000
    assert "### Not observed" in markdown
    assert ("more findings did not fit" in markdown) == (count > 1)


def test_a_comment_keeps_their_text_in_code():
    blocks = MarkdownIt().parse(lead(report(NASTY, 2)))
    tokens = [token for block in blocks for token in block.children or [block]]
    assert {token.type for token in tokens if "@all" in token.content} == {"fence", "code_inline"}


def test_the_page_runs_nothing_and_fetches_nothing():
    seen = set()

    class Reader(HTMLParser):
        def handle_starttag(self, tag, attributes):
            seen.update([tag], dict(attributes))

    Reader().feed(as_html(report(NASTY + '"><img src=x>')))
    assert "article" in seen
    assert not seen & {"script", "img", "link", "a", "src", "href"}


@pytest.mark.parametrize("render", [as_text, as_markdown, as_html])
def test_every_form_has_the_date_the_grounds_and_a_mark_for_uncommitted_edits(render):
    more = {"made_at": "2030-01-02T03:04:05Z", "uncommitted": True, "grounds": {"idempotent": "Compared: 3 files."}}
    shown = render(Report.parse(json.dumps(stored("text") | more)), with_flags=False)
    assert all(words in shown for words in ("2030-01-02", "uncommitted edits", "Compared: 3 files."))
    assert "--crash" not in shown


@pytest.mark.parametrize(("where", "marks"), [(None, 0), ("other", 0), ("a.whl!x.py", 1)])
def test_the_page_marks_only_an_output_that_a_finding_names(where, marks):
    runs = [{"label": "", "question": "idempotent", "outputs": [{"path": "a.whl", "digest": one}]} for one in "12"]
    findings = [{"question": "idempotent", "cause": "timestamp", "where": where, "summary": ""}] if where else []
    page = as_html(Report(command="make", idempotent=not where, runs=runs, findings=findings))
    assert page.count(">differs<") == marks
