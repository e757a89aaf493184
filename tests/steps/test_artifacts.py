import errno
import hashlib
import io
import json
import shutil
import signal
import tarfile
from pathlib import Path

import pytest

from mergebot.pipeline.worktree import outputs
from tests.acceptance.shell import wait_until
from tests.steps.project import COPY, wait_for_line

GATE = "until [ -e ../go ]; do sleep 0.02; done"


def test_modes_links_and_empty_folders_come_back(project):
    project.define(
        "mkdir -p dist/empty; cp src/a dist; chmod 751 dist/a; ln -s a dist/b; ln dist/a dist/c", outputs="dist"
    )
    project.run()
    other = project.elsewhere()

    assert "restored; nothing ran" in other.run()

    dist = other.root / "dist"
    assert (other.runs, other.read("dist/c"), str((dist / "b").readlink())) == (1, "one", "a")
    assert (dist / "a").stat().st_mode & 0o777 == 0o751
    assert (dist / "empty").is_dir()


def test_a_strangers_file_is_kept_but_not_published_and_an_earlier_output_goes(project):
    project.define(**COPY | {"run": 'mkdir -p dist; touch "dist/$(cat src/a)"'})
    project.write("dist/notes", "mine")
    assert "not from this step: dist/notes" in project.run()
    other = project.elsewhere()
    other.run()
    assert [path.name for path in other.root.glob("dist/*")] == ["one"]

    for version in ("two", "one"):
        project.write("src/a", version)
        project.run()
        assert {path.name for path in project.root.glob("dist/*")} == {"notes", version}
    assert project.runs == 2


@pytest.mark.parametrize(
    ("command", "status", "complaint"),
    [
        ("exit 7", 7, "status 7"),
        ("false\necho finished", 1, "status 1"),
        ("(exit 7) | cat", 7, "status 7"),
        ("rm -r dist; exit 7", 7, "status 7"),
        ("false > dist/out", 1, "status 1"),
        ("rm dist/out", 1, "wrote no file"),
        ("true", 0, "did not write dist/out"),
    ],
)
def test_a_failure_is_not_stored_and_loses_nothing(project, command, status, complaint):
    project.define(**COPY | {"run": command})
    project.write("dist/out", "stale")

    assert complaint in project.run(status=status)
    project.run(status=status)

    assert (project.runs, project.read("dist/out")) == (2, "stale")


@pytest.mark.parametrize("part", ["blobs", "entries"])
@pytest.mark.parametrize("damage", [lambda old: old[:-9], lambda old: old[::-1], lambda old: b"[]"])
def test_a_corrupt_entry_is_rebuilt_and_repaired(project, part, damage):
    project.run()
    [path] = project.store.glob(f"v1/{part}/*")
    path.write_bytes(damage(path.read_bytes()))

    assert "corrupt" in project.run()
    assert "restored" in project.run()
    assert (project.runs, project.read("dist/out")) == (2, "one")


def replace_archive(project, members):
    """Writes format 1 by hand, so this also holds the format still."""
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as tar:
        for name, kind, target in members:
            member = tarfile.TarInfo(name)
            member.type, member.linkname = kind, target
            tar.addfile(member)
    content, [entry] = packed.getvalue(), project.store.glob("v1/entries/*")
    digest = hashlib.sha256(content).hexdigest()
    (project.store / f"v1/blobs/sha256-{digest}").write_bytes(content)
    archive = {"digest": f"sha256:{digest}", "size": len(content)}
    entry.write_text(json.dumps({"format": 1, "key": entry.stem, "record": {}, "archive": archive, "later": 1}))


def test_format_1_opens(project):
    project.run()
    replace_archive(project, [("dist/by-hand", tarfile.REGTYPE, "")])

    project.run()

    assert [path.name for path in project.root.glob("dist/*")] == ["by-hand"]


@pytest.mark.parametrize(
    "members",
    [
        *([(name, tarfile.REGTYPE, "")] for name in ("../x", "dist/../x", "{outside}/x", "src/x", "dist/.git/x")),
        [("dist/up", tarfile.SYMTYPE, ".."), ("dist/up/x", tarfile.REGTYPE, "")],
        [("dist/x", tarfile.LNKTYPE, "src/a")],
    ],
)
def test_an_archive_cannot_write_outside_the_outputs(project, members):
    project.run()
    members = [(name.format(outside=project.outside), *rest) for name, *rest in members]
    replace_archive(project, [("dist/out", tarfile.REGTYPE, ""), *members])

    assert "cannot use the stored result" in project.run()
    assert not list(project.outside.rglob("x"))
    assert project.read("dist/out") == "one"


def test_links_already_in_the_tree_are_not_written_through(project):
    project.run()
    project.write("precious/out", "keep")
    for link in ("symlink_to", "hardlink_to"):
        (project.root / "dist/out").unlink()
        getattr(project.root / "dist/out", link)(project.root / "precious/out")
        project.run()
        assert (project.read("dist/out"), project.read("precious/out")) == ("one", "keep")

    shutil.rmtree(project.root / "dist")
    (project.root / "dist").symlink_to("precious")
    assert "cannot restore into dist" in project.run(status=2)
    assert project.read("precious/out") == "keep"


def test_read_only_restores_but_never_writes(project):
    project.run(MERGEBOT_READ_ONLY="true")
    assert not project.store.exists()
    project.run()

    assert "restored" in project.run("--read-only")


def test_a_broken_store_means_a_warning_and_a_build(project):
    project.store.write_text("not a folder")

    assert "warning: the result was not stored" in project.run()
    assert project.read("dist/out") == "one"


def test_two_runs_at_once_build_once(project):
    project.define(**COPY | {"run": f"{GATE}; {COPY['run']}"})
    other = project.elsewhere()
    with project.started() as first:
        wait_until(lambda: project.runs)
        with other.started() as second:
            wait_for_line(second, "waiting for another run")
            (project.outside / "go").touch()
            assert (first.wait(), second.wait()) == (0, 0)

    assert (other.runs, other.read("dist/out")) == (1, "one")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_run_that_is_stopped_stores_nothing_and_loses_nothing(project, number):
    project.define(**COPY | {"run": f"trap 'exit 0' TERM; {COPY['run']}; touch ../written; {GATE}"})
    project.write("dist/notes", "mine")
    with project.started() as process:
        wait_until((project.outside / "written").exists)
        process.send_signal(number)
        assert process.wait() != 0
    (project.outside / "go").touch()

    project.run()

    assert (project.runs, project.read("dist/notes")) == (2, "mine")


def test_a_restore_removes_the_folders_of_an_earlier_output(project):
    project.define('mkdir -p "dist/$(cat src/a)"; touch "dist/$(cat src/a)/page"', inputs="src", outputs="dist")
    for version in ("one", "two", "one"):
        project.write("src/a", version)
        project.run()

    assert [path.name for path in project.root.glob("dist/*")] == ["one"]


def test_two_files_that_cross_file_systems_into_one_folder_at_once_stay_apart(project, monkeypatch):
    project.write("staged/a", "for a")
    project.write("staged/b", "for b")
    rename, rivals = Path.replace, ["b"]

    def replace(source, target):
        if source.parent != target.parent:
            raise OSError(errno.EXDEV, "Invalid cross-device link")
        if rivals:
            outputs.move(project.root / "staged" / rivals.pop(), project.root / "dist/b")
        return rename(source, target)

    monkeypatch.setattr(Path, "replace", replace)
    outputs.move(project.root / "staged/a", project.root / "dist/a")

    assert {path.name: path.read_text() for path in project.root.glob("dist/*")} == {"a": "for a", "b": "for b"}


def test_a_read_only_folder_of_outputs_does_not_stop_the_next_build(project):
    # The step looks at the mode itself, since no mode stops root.
    build = "mkdir -p dist; ls -ld dist | grep -q ^drw && cp src/a dist && chmod 555 dist"
    project.define(build, inputs="src", outputs="dist")
    for version in ("one", "two", "one"):
        project.write("src/a", version)
        project.run()
        assert (project.read("dist/a"), (project.root / "dist").stat().st_mode & 0o777) == (version, 0o555)


def test_outputs_behind_a_link_are_explained(project):
    (project.outside / "far").mkdir()
    (project.root / "dist").symlink_to("../far")

    assert "dist is a link" in project.run(status=1)
