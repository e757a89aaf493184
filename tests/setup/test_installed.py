"""Installed as a user would, outside the checkout. It needs a package index, so `make test-services` runs it."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests import services
from tests.acceptance.shell import wait_until
from tests.setup.first_start import running, set_up_from_nothing

ROOT = Path(__file__).parents[2]


def uv(*arguments):
    subprocess.run([shutil.which("uv") or ROOT / ".tools/bin/uv", "--quiet", *arguments], check=True)


def verify_a_step(mergebot, folder):
    """With the few dependencies that the action installs in a user's CI."""
    (folder / ".github").mkdir(parents=True)
    (folder / ".github/mergebot.yml").write_text("steps: {stamp: {run: date +%N > out, outputs: [out]}}")
    subprocess.run(["git", "init", "--quiet"], cwd=folder, check=True)
    for words, status in ((["plan", "--help"], 0), (["run", "--help"], 0), (["verify", "stamp", "--report", "r"], 1)):
        done = subprocess.run([*mergebot, *words], cwd=folder, capture_output=True, text=True)
        assert (done.returncode, "Traceback" in done.stderr) == (status, False), done.stderr
    assert (folder / "r/report.html").exists()


@pytest.mark.skipif(not services.WANTED, reason="needs a package index: run `make test-services`")
@pytest.mark.timeout(600)
def test_serve_and_the_demo_work_from_a_wheel(tmp_path):
    uv("build", "--out-dir", tmp_path / "dist", ROOT)  # by way of the sdist
    uv("venv", "--python", sys.executable, tmp_path / "venv")
    install, [wheel] = ("pip", "install", "--python", tmp_path / "venv/bin/python"), (tmp_path / "dist").glob("*.whl")
    mergebot = [tmp_path / "venv/bin/mergebot"]

    uv(*install, "--requirement", ROOT / "actions/verify/requirements.txt")
    uv(*install, "--no-deps", wheel)
    verify_a_step(mergebot, tmp_path / "project")

    uv(*install, wheel)
    set_up_from_nothing(mergebot, tmp_path)

    with running([*mergebot, "demo"], tmp_path, {"PYTHONUNBUFFERED": "1"}) as said:
        wait_until(lambda: "is merged" in said(), 180)
