"""`format-1/` holds a store and a report as commit 79b4e3d wrote them, for the config beside them."""

import json
import shutil
from contextlib import chdir
from pathlib import Path

import pytest
from click.testing import CliRunner

from mergebot.cli import main
from mergebot.verification.model import Report
from mergebot.verification.render import as_html, as_markdown, as_text

WRITTEN = Path(__file__).parent / "format-1"


@pytest.fixture
def run(project, monkeypatch):
    monkeypatch.setattr("platform.system", lambda: "Linux")
    monkeypatch.setattr("platform.machine", lambda: "x86_64")
    shutil.copytree(WRITTEN / "store", project.store)
    project.write(".github/mergebot.yml", (WRITTEN / "mergebot.yml").read_text())
    project.write("incremental.sh", (WRITTEN / "incremental.sh").read_text())
    project.write("src/a", "2\n")
    project.write("src/b", "1\n")

    def run(step):
        with chdir(project.root):
            arguments = ["run", step, "--explain", "--store", str(project.store)]
            return CliRunner().invoke(main, arguments, env=project.environment, catch_exceptions=False)

    return run


def test_results_that_must_be_right_are_restored_and_a_deploy_stays_done(project, run):
    assert all("nothing ran" in run(step).output for step in ("plain", "check", "deploy"))
    assert (project.read("out/a"), project.read("receipt")) == ("2\n", "url\n")
    assert not (project.root / "rows").exists()


@pytest.mark.parametrize("step", ["pipe", "lines"])
def test_a_failure_that_was_stored_is_no_pass(run, step):
    result = run(step)
    assert (result.exit_code, "let a failing line or pipe pass" in result.output) == (1, True)


def test_half_a_result_is_built_again_and_replaced(project, run):
    assert "could leave outputs out" in run("half").output
    shutil.rmtree(project.root / "dist")

    assert "restored" in run("half").output
    assert (project.read("dist/a"), project.read("dist/b")) == ("2\n", "1\n")


def test_a_report_opens_whole():
    written = (WRITTEN / "report.json").read_text()
    report = Report.parse(written)

    assert json.loads(written).items() <= json.loads(report.as_json()).items()
    assert all("stamp" in render(report) for render in (as_text, as_markdown, as_html))
