import pytest

from mergebot.footprint.ecosystems import PARSERS

TEXT = """\
version = 4
package = [
  { name = "api", version = "0.1.0", dependencies = ["core", "rand 0.8.0", "log 1.0.0 (git+https://example.com/log)"] },
  { name = "core", version = "0.1.0", dependencies = ["libc"] },
  { name = "web", version = "0.1.0", dependencies = ["rand 0.9.0", "log 1.0.0 (registry+crates)"] },
  { name = "shop", version = "0.1.0", dependencies = ["clap"] },
  { name = "clap", version = "4.0.0", source = "registry+crates", checksum = "clap-sum" },
  { name = "libc", version = "0.2.0", source = "registry+crates", replace = "libc-fork 0.2.0" },
  { name = "libc-fork", version = "0.2.0", source = "git+https://example.com/libc#f0f0" },
  { name = "log", version = "1.0.0", source = "git+https://example.com/log#abc" },
  { name = "log", version = "1.0.0", source = "registry+crates", checksum = "log-sum" },
  { name = "rand", version = "0.8.0", source = "registry+crates", checksum = "old-rand-sum" },
  { name = "rand", version = "0.9.0", source = "registry+crates", checksum = "new-rand-sum" },
]

[[patch.unused]]
name = "spare"
version = "1.0.0"
"""


@pytest.fixture
def cargo(lock_file):
    return lock_file("Cargo.lock", TEXT)


def test_crates_of_one_name_are_told_apart_by_version_and_source(cargo):
    assert cargo.moved_by("old-rand-sum") == {"api"}
    assert cargo.moved_by("new-rand-sum") == {"web"}
    assert cargo.moved_by("#abc") == {"api"}
    assert cargo.moved_by("log-sum") == {"web"}


def test_a_replacement_reaches_the_members_above_it(cargo):
    assert cargo.moved_by("#f0f0") == {"api", "core"}


def test_an_ambiguous_name_means_every_crate_that_has_it(cargo):
    assert cargo.edited('"rand 0.9.0"', '"rand"').moved_by("old-rand-sum") == {"api", "web"}


def test_an_unused_patch_is_a_setting(cargo):
    assert cargo.moved_by("spare") == {"api", "core", "web"}


def test_a_root_package_is_covered_when_it_is_named(cargo):
    members = [("", "shop"), ("packages/web", "web")]
    before, after = (PARSERS["Cargo.lock"](text.encode()) for text in (TEXT, TEXT.replace("clap-sum", "other")))

    assert before.slice(members) != after.slice(members)
    assert cargo.moved_by("clap-sum") == set()


def test_a_registry_crate_is_no_member():
    assert PARSERS["Cargo.lock"](TEXT.encode()).slice([("packages/clap", "clap")]) is None
