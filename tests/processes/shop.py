"""The sandbox in real time: repositories with pull requests, a CI that passes every build, and a judge."""

import threading
import time
from collections import Counter
from contextlib import ExitStack

import httpx

from mergebot.testing.sandbox import Sandbox
from tests.acceptance.shell import wait_until
from tests.world.git import commit, git

BOT = "mergebot[bot]"
MAIN, BUILDS = "refs/heads/main", "refs/heads/mergebot/"


def starts_a_build(write):
    building = write.kind == "ref" and write.detail["ref"].startswith(BUILDS)
    return building and bool((write.detail["new"] or "").strip("0"))


class Shop:
    def __init__(self, directory):
        self.directory, self._hurry = directory, threading.local()
        self.sandbox = Sandbox(directory / "sandbox", clock=lambda: time.time() + getattr(self._hurry, "by", 0))
        self.labelled = {}  # when, by repository and number
        self._roots, self._closing, self._cleanup = {}, threading.Event(), ExitStack()

    def __enter__(self):
        self._cleanup.enter_context(self.sandbox)
        headers = {"Authorization": f"Bearer {self.sandbox.token}"}
        client = httpx.Client(base_url=self.sandbox.api_url, headers=headers, trust_env=False, timeout=60)
        self._http = self._cleanup.enter_context(client)
        git(self.directory, "init", "--quiet", "--bare", "--template=", "clone.git")
        self._stock("acme/shop")
        ci = threading.Thread(target=self._be_the_ci, daemon=True)
        ci.start()
        self._cleanup.callback(ci.join)
        self._cleanup.callback(self._closing.set)
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    def api(self, method, path, body=None):
        return self._http.request(method, path, json=body).raise_for_status().json()

    def add_repository(self, name):
        repository = self.api("POST", "/orgs/acme/repos", {"name": name})["full_name"]
        self._stock(repository)
        return repository

    def propose(self, count, repository="acme/shop", *, edits=False):
        """Push branches that do not conflict, and return their names. With `edits`, main gets their files first."""
        names = [f"work-{time.time_ns()}-{index}" for index in range(count)]
        if edits:
            self._roots[repository] = self._commit(self._roots[repository], {f"{name}.txt": "old" for name in names})
            self._push(repository, {"main": self._roots[repository]})
        heads = {name: self._commit(self._roots[repository], {f"{name}.txt": name}) for name in names}
        self._push(repository, heads)
        return names

    def propose_a_rival_to(self, branch):
        """Push a branch that conflicts with one from `propose`, and return its name."""
        self._push("acme/shop", {"rival": self._commit(self._roots["acme/shop"], {f"{branch}.txt": "rival"})})
        return "rival"

    def enqueue(self, branch=None, repository="acme/shop"):
        """Open a pull request and label it."""
        branch = branch or self.propose(1, repository)[0]
        body = {"title": branch, "head": branch, "base": "main"}
        number = self.api("POST", f"/repos/{repository}/pulls", body)["number"]
        self.api("POST", f"/repos/{repository}/issues/{number}/labels", {"labels": ["merge-queue"]})
        self.labelled[repository, number] = time.time()
        return number

    def at_the_next_push_to(self, ref, act):
        """Call `act` while the bot waits for its answer. It may return a fault. The event says that it was called."""
        happened = threading.Event()

        def choose(write):
            if happened.is_set() or write.actor != BOT or f" {ref}".encode() not in write.body:
                return None
            fault = act()
            happened.set()
            return fault

        self.sandbox.faults.choose = choose
        return happened

    def let_late_writes_arrive(self):
        self._hurry.by = 10**6  # for this thread alone, so that no token expires
        self.sandbox.faults.commit_late()
        self._hurry.by = 0

    def writes(self):
        return [write for write in self.sandbox.ledger if write.actor == BOT]

    def landed(self):
        """When, by repository and number."""
        return {
            (write.repo, write.detail["number"]): write.at for write in self.sandbox.ledger if write.kind == "merge"
        }

    def see_everything_land_once(self, within=60):
        def everything_to_land():
            return self.landed().keys() == self.labelled.keys()

        wait_until(everything_to_land, within)
        assert self.wrongs() == Counter()

    def wrongs(self):
        """How often each thing happened that never should, by the ledger and by git."""
        ledger, writes, landed = self.sandbox.ledger, self.writes(), self.landed()
        landings = [write for write in writes if write.kind == "ref" and write.detail["ref"] == MAIN]
        passed = {self._tree(write.repo, write.detail["sha"]) for write in ledger if write.kind == "status"}
        builds = Counter((write.repo, write.detail["ref"]) for write in writes if starts_a_build(write))
        check_runs = Counter((write.repo, write.detail["sha"]) for write in writes if write.kind == "check_run")
        return Counter(
            {
                "lost": len(self.labelled.keys() - landed.keys()),
                "landed twice": sum(map(self._changes_in, landings)) - len(landed),
                "landed unproven": sum(self._tree(write.repo, write.detail["new"]) not in passed for write in landings),
                "builds started twice": builds.total() - len(builds),
                "check runs created twice": check_runs.total() - len(check_runs),
            }
        )

    def _changes_in(self, landing):
        """A batch adds a merge commit for each of its members."""
        added = f"{landing.detail['old']}..{landing.detail['new']}"
        return int(git(self.sandbox.repo_path(landing.repo), "rev-list", "--count", "--first-parent", added))

    def _tree(self, repository, sha):
        return repository, git(self.sandbox.repo_path(repository), "rev-parse", f"{sha}^{{tree}}")

    def _stock(self, repository):
        self._roots[repository] = self._commit(None, {".github/mergebot.yml": "jobs: {unit: {}}\n"})
        self._push(repository, {"main": self._roots[repository]})

    def _commit(self, parent, files):
        return commit(self.directory / "clone.git", parent, files, "Some work", time.time())

    def _push(self, repository, heads):
        url = self.sandbox.git_url.replace("acme/shop", repository)
        refs = [f"{sha}:refs/heads/{name}" for name, sha in heads.items()]
        git(self.directory / "clone.git", "push", "--quiet", url, *refs)

    def _be_the_ci(self):
        seen = 0
        while not self._closing.wait(0.1):
            fresh = self.sandbox.ledger[seen:]
            seen += len(fresh)
            for build in filter(starts_a_build, fresh):
                status = {"context": "unit", "state": "success"}
                self.api("POST", f"/repos/{build.repo}/statuses/{build.detail['new']}", status)
