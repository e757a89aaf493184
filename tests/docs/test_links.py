"""Every relative link in the docs leads somewhere, and so does every mention of a page in the source."""

import re

from tests.docs.pages import PAGES, ROOT, prose

README = ROOT / "README.md"


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page.read_text(encoding="utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    text = prose(page.read_text(encoding="utf-8"))
    return [link for link in re.findall(r"\]\(([^)\s]+)\)", text) if "://" not in link]


def leads_somewhere(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


def test_every_link_and_anchor_exists():
    assert [f"{page.name}: {link}" for page in PAGES for link in links(page) if not leads_somewhere(page, link)] == []


def test_the_readme_leads_to_every_page():
    linked = {ROOT / link.partition("#")[0] for link in links(README)}
    assert [page.name for page in PAGES if page not in {README, *linked}] == []


def test_the_source_names_only_pages_that_exist():
    sources = [ROOT / "Makefile"]
    for folder in ("mergebot", "actions", "config"):
        sources += [one for one in (ROOT / folder).rglob("*") if one.suffix in (".py", ".html", ".yml", ".json", ".sh")]
    named = {
        link
        for source in sources
        for link in re.findall(r"\bdocs/[\w/-]+\.md(?:#[\w-]+)?", source.read_text(encoding="utf-8"))
    }
    assert named
    assert [link for link in named if not leads_somewhere(README, link)] == []
