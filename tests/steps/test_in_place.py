"""A step runs on the files that are there, and neither it nor a restore may cost anyone a file."""

import shutil
from types import SimpleNamespace

import pytest

from mergebot.pipeline.worktree.untouched import Build, sort_out
from tests.acceptance.shell import git, wait_until
from tests.steps.project import COPY

# Like `tsc --incremental`, it goes by its notes and never looks at its outputs.
INCREMENTAL = (
    "mkdir -p dist seen; for f in $(ls src); do cmp -s src/$f seen/$f || tee dist/$f seen/$f < src/$f; done > /dev/null"
)
# Like Terraform, it makes what its state file does not list.
APPLY = (
    'name=$(cat src/a); known=$(cat state || true); [[ $known == *"$name"* ]] || echo "$name" >> ../cloud; '
    'echo "{$known $name}" > next; mv next state'
)


def kept(project):
    return {path.read_text() for path in project.outside.glob("*-cache/mergebot/trees/*/kept/**/*") if path.is_file()}


def dist(project):
    return {path.name: path.read_text() for path in project.root.glob("dist/*")}


@pytest.mark.parametrize("tracked", [True, False])
def test_a_changelog_keeps_its_unsaved_lines_and_they_reach_no_other_tree(project, tracked):
    project.define("echo new >> NOTES", inputs="src", outputs="NOTES")
    if tracked:
        project.write("NOTES", "old\n")
    project.commit()
    other = project.elsewhere()
    project.write("NOTES", "old\nunsaved\n")

    project.run()
    project.run()
    assert project.read("NOTES").split() == ["old", "unsaved", "new"]

    other.run()
    assert other.read("NOTES").split() == ["old", "new"][not tracked :]


def test_a_hit_does_not_overwrite_lines_that_were_added_since(project):
    project.define("echo new >> NOTES", inputs="src", outputs="NOTES")
    project.run()
    project.write("NOTES", "new\nmine\n")

    assert "not built on what is in NOTES" in project.run()
    assert "up to date" in project.run()
    assert project.read("NOTES").split() == ["new", "mine", "new"]


@pytest.mark.parametrize(("deploys", "noatime"), [(True, False), (False, False), (False, True)])
def test_a_state_file_is_neither_hidden_nor_put_back_to_an_older_one(project, monkeypatch, deploys, noatime):
    if noatime:
        monkeypatch.setattr("os.statvfs", lambda _: SimpleNamespace(f_flag=1024))
    project.define(APPLY, inputs="src", outputs="state", outside_effects=deploys)
    for version in ("web", "db", "web", "cache", "db"):
        project.write("src/a", version)
        project.run()

    assert (project.outside / "cloud").read_text().split() == ["web", "db", "cache"]
    assert all(name in project.read("state") for name in ("web", "db", "cache"))


def test_what_a_failed_step_wrote_stays_and_what_it_replaced_is_kept(project):
    project.define("echo half > state; exit 1", inputs="src", outputs="state")
    project.write("state", "before")

    assert "is kept in" in project.run(status=1)

    assert (project.read("state"), kept(project)) == ("half\n", {"before"})


@pytest.mark.parametrize("hidden_from_git", [False, True])
def test_an_edit_that_the_step_overwrites_is_kept_and_what_can_be_had_again_is_not(project, hidden_from_git):
    project.write("dist/out", "committed")
    project.commit()
    project.run()
    assert not kept(project)
    if hidden_from_git:
        git(project.root, "update-index", "--assume-unchanged", "dist/out")
    project.write("dist/out", "my fix")

    project.run()

    assert (project.read("dist/out"), kept(project)) == ("one", {"my fix"})


def test_a_killed_step_loses_no_file_that_it_had_removed_or_overwritten(project):
    project.define(**COPY | {"run": f"rm -r dist; {COPY['run']}; touch ../began; [ -e ../go ] || sleep 60"})
    project.write("dist/notes", "mine")
    project.write("dist/out", "my fix")
    with project.started():
        wait_until((project.outside / "began").exists)
    (project.outside / "go").touch()

    project.run()

    assert (dist(project), kept(project)) == ({"notes": "mine", "out": "one"}, {"my fix"})


def test_a_copy_outlives_a_run_that_has_no_cache_folder(project, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(project.outside))
    project.write("dist/out", "my fix")

    project.run(XDG_CACHE_HOME=str(project.root / "src/a"))

    assert [path.read_text() for path in project.outside.glob("mergebot-*/kept/*/dist/out")] == ["my fix"]


def test_a_restore_removes_the_committed_output_that_the_step_removed(project):
    project.define(**COPY | {"run": f"rm -r dist; {COPY['run']}"})
    project.write("dist/obsolete", "generated")
    project.commit()
    other = project.elsewhere()
    git(other.root, "restore", "dist")

    project.run()

    assert "restored" in other.run()
    assert dist(other) == dist(project) == {"out": "one"}


@pytest.fixture
def incremental(project):
    project.define(INCREMENTAL, inputs="src", outputs="dist")
    project.write("src/b", "one")
    project.run()
    return project


def restored_elsewhere(project):
    other = project.elsewhere()
    assert "restored" in other.run()
    return dist(other)


def test_an_incremental_build_is_stored_whole_and_without_what_a_removed_source_left(incremental):
    incremental.write("src/a", "two")
    incremental.run()
    assert restored_elsewhere(incremental) == {"a": "two", "b": "one"}

    (incremental.root / "src/a").unlink()
    incremental.run()
    assert restored_elsewhere(incremental) == dist(incremental) == {"b": "one"}


def test_a_restore_between_two_incremental_builds_does_not_mislead_the_second(incremental):
    for a, b in (("two", "one"), ("one", "one"), ("two", "two")):
        incremental.write("src/a", a)
        incremental.write("src/b", b)
        incremental.run()

    assert incremental.runs == 3
    assert restored_elsewhere(incremental) == dist(incremental) == {"a": "two", "b": "two"}


@pytest.mark.parametrize("spoil", [shutil.rmtree, lambda folder: (folder / "b").write_text("?")])
def test_an_incremental_build_on_spoiled_outputs_is_not_stored(incremental, spoil):
    spoil(incremental.root / "dist")
    for version in ("two", "three"):
        incremental.write("src/a", version)
        said = incremental.run()
        assert "was not stored" in said
        assert "seen/a" in said

    shutil.rmtree(incremental.root / "seen")
    incremental.run()
    assert restored_elsewhere(incremental) == {"a": "three", "b": "one"}


MAKEFILE = """
dist/app: $(patsubst src/%,build/%,$(wildcard src/*))
\tmkdir -p dist; cat $^ > $@
build/%: src/%
\tmkdir -p build; echo $$(cat $< version) -O1 > $@
"""


@pytest.mark.parametrize(
    ("edit", "built"),
    [
        (lambda project: (project.root / "src/b").unlink(), "one 1.0 -O1\n"),
        (lambda project: project.write("version", " 1.1"), "one 1.1 -O1\ntwo 1.1 -O1\n"),
        (lambda project: project.write("Makefile", MAKEFILE.replace("O1", "O2")), "one 1.0 -O2\ntwo 1.0 -O2\n"),
    ],
)
def test_make_builds_again_for_a_change_that_file_times_do_not_show(project, edit, built):
    project.define("make", inputs=["src", "Makefile"], outputs="dist", input_commands="cat version")
    for path, text in {"Makefile": MAKEFILE, "src/b": "two", "version": " 1.0"}.items():
        project.write(path, text)
    project.run()
    edit(project)

    project.run()

    assert restored_elsewhere(project) == {"app": built}


def test_make_does_not_take_a_committed_output_for_up_to_date(project):
    project.define("make", inputs="src", outputs="made")
    project.write("Makefile", "made: src/a\n\tcp $< $@\n")
    project.write("made", "stale")
    project.commit()

    project.run()

    assert project.read("made") == "one"


def test_a_first_run_does_not_store_half_on_the_word_of_notes_from_a_build_by_hand(project):
    project.define(INCREMENTAL, inputs="src", outputs="dist")
    for path, text in {"src/b": "one", "seen/b": "one", "seen/a": "older"}.items():
        project.write(path, text)

    assert "not stored, as the step did not bring back dist/b" in project.run()


def test_the_outputs_that_sources_should_have_are_told_from_those_that_were_written():
    sources = frozenset(["src/x/a.ts", "src/y/b.ts", "src/env.d.ts", "test/c.ts"])
    assert sort_out(Build(new=frozenset(["out/x/a.js"]), sources=sources, remembers=True)).missing == {"out/y/b.js"}


@pytest.mark.parametrize(
    ("path", "seen", "fate"),
    [
        ("dist/shop-1.9.whl", {"new": "dist/shop-1.10.whl", "remembers": True}, "stale"),
        ("dist/app-B3xT9aQe.js", {"new": "dist/app-Zk0pLm2c.js", "rewritten": "dist/index.html"}, "stale"),
        ("dist/app-settings.js", {"new": "dist/app-cart.js", "sources": "settings.ts", "remembers": True}, "current"),
        ("dist/alpha", {"new": "dist/omega", "sources": "main.c", "remembers": True}, "doubtful"),
        ("dist/app", {"remembers": True}, "current"),
        ("dist/app", {"remembers": True, "new_setting": True}, "doubtful"),
        ("dist/app", {"remembers": True, "doubted": "dist/app"}, "doubtful"),
        ("dist/a.js.map", {"rewritten": "dist/a.js", "sources": "a.ts", "new_recipe": True}, "doubtful"),
        ("db/0001-auto.py", {"new": "db/0002-auto.py", "read": "db/0001-auto.py"}, "doubtful"),
        ("dist/page1.js", {"new": "dist/page2.js", "sources": "page1.ts page2.ts", "remembers": True}, "current"),
        ("dist/a/x.js", {"sources": "src/b/x.ts", "earlier_sources": "src/a/x.ts src/b/x.ts"}, "stale"),
        ("dist/b/x.js", {"sources": "src/b/x.ts", "earlier_sources": "src/a/x.ts", "remembers": True}, "current"),
        ("site/faq/index.html", {"sources": "docs/index.md", "earlier_sources": "docs/faq.md"}, "stale"),
        ("dist/b.o", {"rewritten": "dist/a.o", "sources": "a.c b.c"}, "current"),
        ("dist/shop.zip", {"rewritten": "dist/shop.tar"}, "doubtful"),
        ("dist/b.js", {"restored": "dist/b.js", "remembers": True}, "doubtful"),
        ("dist/b.js", {"own": "", "new": "dist/a.js", "sources": "a.ts b.ts"}, "doubtful"),
        ("dist/bundle", {"own": "", "new": "dist/map", "remembers": True}, "doubtful"),
        ("dist/notes", {"own": "", "new": "dist/a.js"}, None),
        ("dist/.DS_Store", {"own": "", "rewritten": "dist/a.js", "remembers": True}, None),
        ("dist/shop-1.whl", {"own": "", "new": "dist/shop-2.whl", "remembers": True}, None),
    ],
)
def test_what_becomes_of_an_output_that_a_build_left_alone(path, seen, fate):
    facts = {"untouched": path, "own": path, **seen}
    build = Build(**{name: one if one is True else frozenset(one.split()) for name, one in facts.items()})

    assert [name for name, paths in vars(sort_out(build)).items() if paths] == ([fate] if fate else [])
