import itertools
import random

import pytest

from mergebot.footprint import globs
from mergebot.footprint.regions import gather


@pytest.mark.parametrize(
    ("patterns", "selected", "left"),
    [
        ("*", "README.md .env", "docs/a.md"),
        ("*.jsx?", "page.js page.jsx", "page.jsxx page.jsy"),
        ("**.js", "index.js src/js/app.js", "index.json"),
        ("docs/*", "docs/a.md", "docs/deep/a.md docs"),
        ("docs/**", "docs/a.md docs/deep/a.md", "docs docs2/a.md"),
        ("docs/**/*.md", "docs/a.md docs/x/y/a.md", "docs/a.txt docsa.md"),
        ("**/README.md", "README.md js/README.md", "NOT_README.md js/NOT_README.md"),
        ("**/*src/**", "a/src/app.js my-src/code/app.js", "src"),
        ("v[12].[0-9]+", "v1.0 v2.104", "v3.0 v1."),
        (r"c\+\+/\[id\].ts a!b", "c++/[id].ts a!b", "cc/i.ts"),
        ("*.md !README.md", "hello.md", "README.md docs/hello.md"),
        ("*.md !README.md README*", "hello.md README.md README.doc", "other.doc"),
        ("!a.md", "", "a.md b.md"),
    ],
)
def test_globs_mean_what_path_filters_mean(patterns, selected, left):
    region = globs.region(patterns.split())
    assert [path for path in f"{selected} {left}".split() if region.holds(path)] == selected.split()


def test_an_escaped_name_matches_only_itself():
    name = r"!a*[b]+?\c"
    assert globs.matches([globs.escape(name)], name)
    assert not globs.matches([globs.escape("a*")], "ab")


@pytest.mark.timeout(10)
def test_a_pattern_that_would_backtrack_for_ever_is_answered_at_once():
    assert not globs.matches(["**a" * 40 + "b"], "a" * 300)


def test_a_pattern_with_more_states_than_are_kept_stays_right():
    chance = random.Random(0)
    for _ in range(30):
        text = "".join(chance.choices("ab", k=250))
        assert globs.matches(["**a" + "[ab]" * 15], text) == (text[-16] == "a")


def test_skipping_folders_and_splitting_lists_never_change_the_answer():
    chance = random.Random(0)
    paths = ["/".join(names) for depth in (1, 2, 3) for names in itertools.product(["a", "b", "ab"], repeat=depth)]
    pieces = ["a", "b", "a/", "b/", "*", "**", "**/", "?", "+", "[ab]", "\\a"]
    for _ in range(400):
        patterns = [
            chance.choice(["", "", "!"]) + "".join(chance.choices(pieces, k=chance.randint(1, 4)))
            for _ in range(chance.randint(1, 3))
        ]
        expected = [path for path in paths if globs.matches(patterns, path)]
        assert list(filter(globs.region(patterns).holds, paths)) == expected, patterns
        assert list(filter(gather(globs.sources(patterns)).holds, paths)) == expected, patterns
