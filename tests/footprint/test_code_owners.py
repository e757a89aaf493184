import pytest

from mergebot.footprint.code_owners import owners_of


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
