"""A user's project, and `mergebot verify` run in it."""

import json
import os
from contextlib import chdir

from click.testing import CliRunner

from mergebot.cli import main
from mergebot.verification.model import Report
from tests.acceptance.shell import ENVIRONMENT, commit, git

IDENTITY = {
    f"GIT_{who}_{what}": value
    for who in ("AUTHOR", "COMMITTER")
    for what, value in (("NAME", "Ada"), ("EMAIL", "ada@example.com"))
}


class User:
    def __init__(self, outside):
        self.outside, self.root = outside, outside / "shop"
        self.root.mkdir()
        self.environment = IDENTITY | ENVIRONMENT | {"OUTSIDE": str(outside), "XDG_CACHE_HOME": str(outside / "cache")}
        self.environment.pop("GITHUB_STEP_SUMMARY", None)

    def write(self, files):
        for name, text in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_text(text)

    def commit(self, files):
        git(self.root, "init", "--quiet")
        commit(self.root, "Start", files)

    def define(self, **keys):
        self.write({".github/mergebot.yml": json.dumps({"steps": {"step": keys}})})

    def invoke(self, *arguments, folder=".", **variables):
        environment = dict.fromkeys(os.environ) | self.environment | variables
        with chdir(self.root / folder):
            return CliRunner().invoke(main, list(map(str, arguments)), env=environment, catch_exceptions=False)

    def verify(self, *arguments, sh=None, **how):
        result = self.invoke("verify", "--json", *arguments, *(["--", "sh", "-c", sh] if sh else []), **how)
        report = Report.parse(result.stdout)
        answers = {report.answer(question) for question in report.asked}
        assert result.exit_code == (1 if False in answers else 0 if answers == {True} else 2)
        return report


def causes(report, question="idempotent"):
    return {found.cause.value for found in report.findings if found.question == question}


def places(report, question="idempotent"):
    return {found.where for found in report.findings if found.question == question}


def everything_in(folder):
    return {
        path: (path.lstat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in (folder, *folder.rglob("*"))
    }
