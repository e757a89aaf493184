"""The tutorial's own commands, in a fresh clone, with the sandbox as GitHub and act running the workflow."""

import json
import os
import re
import shlex
import shutil
from contextlib import ExitStack

import pytest

from mergebot.cli.serve import serve
from mergebot.testing.sandbox import Sandbox
from tests import services
from tests.acceptance.shell import commit, git, running, wait_until
from tests.docs.pages import ROOT, blocks, shows
from tests.docs.reader import Terminal, make_the_shop
from tests.sandbox.support import Api
from tests.setup.browser import Browser, Page

TUTORIAL = (ROOT / "docs/tutorial.md").read_text(encoding="utf-8")


class Reader:
    """Goes through the page from top to bottom."""

    def __init__(self, clone, github):
        self.clone, self.github = clone, github
        self.blocks = [block for block in blocks(TUTORIAL) if block.language in ("console", "sh")]
        self.open_a_terminal()

    def open_a_terminal(self):
        folders = [one for one in os.get_exec_path() if not shutil.which("mergebot", path=one)]
        variables = {
            "PATH": os.pathsep.join([*folders, str(ROOT / ".tools/bin")]),  # where `make install` may have put uv
            "MERGEBOT_GITHUB_API_URL": self.github.api_url,
            "MERGEBOT_SWEEP_SECONDS": "1",
            "GIT_CONFIG_COUNT": "1",
            "GIT_CONFIG_KEY_0": f"url.{self.github.git_url.removesuffix('acme/shop.git')}.insteadOf",
            "GIT_CONFIG_VALUE_0": "https://github.com/",
        }
        self.terminal = Terminal(self.clone, variables, self.clone.parent)
        self.terminal.check("unset MAKEFLAGS MAKELEVEL VIRTUAL_ENV PYTHONDONTWRITEBYTECODE")

    def next_block(self):
        return self.blocks.pop(0).exchanges()

    def type_as_far_as(self, words):
        """To the end of the next block that has these words."""
        while True:
            exchanges = self.next_block()
            for command, shown in exchanges:
                self.terminal.check(command, shown)
            if any(words in command for command, _ in exchanges):
                return

    def start_the_bot(self, stack):
        """Gives the link that it prints. The usual port may be taken here, so it gets another."""
        [(command, shown)], port = self.next_block(), services.free_port()
        usual = next(option.default for option in serve.params if option.name == "port")
        words = [*shlex.split(command), f"--port={port}"]
        said = stack.enter_context(running(words, self.terminal.folder, self.terminal.variables))
        wait_until(lambda: "listening" in said())
        assert shows(shown.replace(str(usual), str(port)), said()), said()
        return re.search(r"http://\S+", said())[0]


class Colleague:
    """Has write access, and a clone."""

    def __init__(self, github, browser, clone):
        self.api, self.clone = Api(browser, github.api_url, github.add_user("grace")), clone
        make_the_shop(clone, github.git_url.replace(github.token, self.api.token))
        git(clone, "push", "--quiet", "origin", "main")

    def propose(self, package):
        """Gives the number of a pull request that has passed CI."""
        git(self.clone, "fetch", "--quiet")
        git(self.clone, "checkout", "--quiet", "-b", package, "origin/main")
        commit(self.clone, f"Improve {package}", {f"packages/{package}/index.js": "exports.version = 2;\n"})
        git(self.clone, "push", "--quiet", "origin", package)
        pull = self.api("POST pulls", title=f"Improve {package}", head=package, base="main")
        wait_until(lambda: self.runs(f"head_sha={pull['head']['sha']}&status=success"))
        return pull["number"]

    def land(self, number):
        self.api(f"POST issues/{number}/labels", labels=re.findall(r"add the label `(.+?)`", TUTORIAL))
        head = self.api(f"GET pulls/{number}")["head"]["sha"]

        def the_check_is_green():
            checks = self.api(f"GET commits/{head}/check-runs?check_name=mergebot")["check_runs"]
            return any(check["conclusion"] == "success" for check in checks)

        wait_until(lambda: self.api(f"GET pulls/{number}")["merged"] and the_check_is_green())

    def runs(self, query):
        return self.api(f"GET actions/runs?{query}")["workflow_runs"]

    def jobs_on_builds(self):
        builds = [run for run in self.runs("event=push") if run["head_branch"].startswith("mergebot/")]
        jobs = [job for run in builds for job in self.api(f"GET actions/runs/{run['id']}/jobs")["jobs"]]
        return sorted((job["name"], job["conclusion"]) for job in jobs)


def fresh_clone(folder):
    """Of the work tree, with whatever is not yet committed."""
    for name in git(ROOT, "ls-files", "-z", "--cached", "--others", "--exclude-standard").split("\0"):
        if name and os.path.lexists(ROOT / name):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name, follow_symlinks=False)
    return folder


def create_the_app(browser, link):
    """Gives the text of every page on the way."""
    form = browser.get(link)
    permissions = browser.submit(form, organization="acme")
    created = browser.submit(browser.submit(permissions))
    installed = browser.get(browser.install(created).headers["location"])
    sign_in = next(link for link in Page(installed).links if "/auth/sign-in" in link)
    choice = browser.get(installed.url.join(sign_in))
    dashboard = browser.post(choice.url, data={"login": "acme-admin"})
    return "".join(page.text for page in (form, permissions, created, installed, dashboard))


@pytest.mark.skipif(not services.WANTED, reason="needs act and a package index: run `make test-services`")
@pytest.mark.timeout(600)
def test_the_tutorial_leads_from_a_fresh_clone_to_an_enforced_queue(tmp_path):
    with Sandbox(tmp_path / "github", app="absent") as github, Browser() as browser, ExitStack() as stack:
        github.start_act()
        reader = Reader(fresh_clone(tmp_path / "mergebot"), github)
        grace, admin = Colleague(github, browser, tmp_path / "grace"), Api(browser, github.api_url, github.token)

        reader.type_as_far_as("make install")
        seen = create_the_app(browser, reader.start_the_bot(stack))
        assert [words for words in re.findall(r"\*\*(.+?)\*\*", TUTORIAL) if words not in seen] == []

        reader.open_a_terminal()
        reader.type_as_far_as("mergebot doctor")
        first, second = grace.propose("core"), grace.propose("api")
        grace.land(first)
        assert "`git pull`" in reader.terminal.run("mergebot audit").stdout  # to a reader who forgets it
        assert grace.jobs_on_builds() == []

        reader.type_as_far_as("mergebot ruleset")
        admin("POST rulesets", **json.loads((tmp_path / "ruleset.json").read_text()))
        reader.type_as_far_as("mergebot doctor")
        assert reader.blocks == []

        for person in (grace.api, admin):
            status, message = person.refusal(f"PUT pulls/{second}/merge")
            assert (status, "mergebot" in message) == (405, True), message
        assert "mergebot" in reader.terminal.run("git commit --allow-empty -qm Sneak && git push").stdout

        grace.land(second)  # `api` needs `core`, which has changed since this one's own run
        assert grace.jobs_on_builds() == [("test (api)", "success")]
        reader.terminal.check("git fetch -q && mergebot audit origin/main", "2 proven, 0 intermediate, 0 unproven")
