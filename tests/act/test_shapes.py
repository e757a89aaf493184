from pathlib import Path

import pytest
from click.testing import CliRunner

from mergebot.cli import main
from tests.acceptance.shell import commit, git, wait_until
from tests.act.shapes import CI, SHAPES, START
from tests.act.site import Project, serving


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    paths_filter = Path(__file__).with_name("paths-filter")
    with serving(tmp_path_factory.mktemp("github"), "--action", f"dorny/paths-filter={paths_filter}") as settings:
        yield settings


@pytest.mark.parametrize("name", SHAPES)
def test_of_two_changes_that_break_each_other_only_one_lands(name, settings, http, tmp_path):
    shape, clone = SHAPES[name], tmp_path / name
    git(tmp_path, "init", "--quiet", "--initial-branch=main", clone)
    commit(clone, "Start", shape.files | {CI: START + shape.jobs})
    said = CliRunner().invoke(main, ["init", "--apply", "--repo", str(clone)], catch_exceptions=False)
    assert said.exit_code == 0, said.output
    workflow = (clone / CI).read_text()
    for old, new in shape.later_edits:
        assert old in workflow
        workflow = workflow.replace(old, new)
    commit(clone, "Adopt the queue [skip ci]", shape.later_files | {CI: workflow})
    project = Project(settings, http, clone)
    if shape.required:
        project.require(shape.required)
    pulls = [project.propose(*each) for each in zip(("first", "second"), shape.changes, strict=True)]
    assert [project.verdicts(pull) for pull in pulls] == [{"success"}, {"success"}]

    for pull in pulls:
        project.enqueue(pull)

    assert sorted(map(project.fate, pulls)) == ["ejected", "landed"]
    wait_until(lambda: project.runs(event="push", status="failure"))  # a test failed; none was merely missing
