"""Many pull requests or checks at once, and a meter of what the bot alone spends on them."""

import subprocess
import threading
from collections import Counter
from contextlib import contextmanager
from unittest.mock import patch

from sqlalchemy import event

from tests.world.ci import BOT
from tests.world.git import git
from tests.world.pull_request import PullRequest


def open_many(world, count, *, draft=False, folders=None):
    """One fast-import and one push. The bot hears of none of them until it is labelled."""
    tip, branches = world.tip(), [f"work-{len(world.pulls) + index}" for index in range(count)]
    script = "".join(
        f"commit refs/heads/{branch}\ncommitter Dev <dev@example.com> {int(world.now)} +0000\ndata 4\nWork\n"
        f"from {tip}\n" + "".join(f"M 100644 inline {one}/{branch}.rs\ndata {len(branch)}\n{branch}\n" for one in its)
        for branch, its in zip(branches, folders or [["work"]] * count, strict=True)
    )
    git(world.clone, "fast-import", "--quiet", stdin=script.encode())
    git(world.clone, "push", "--quiet", world.sandbox.git_url, *branches)
    pulls = []
    for branch in branches:
        made = world.api("POST", "/pulls", {"title": branch, "head": branch, "base": "main", "draft": draft})
        pulls.append(PullRequest(world, made["number"], branch, branch, made["head"]["sha"], "acme"))
        world.pulls[made["number"]] = pulls[-1]
        world.heads[made["number"]].add(pulls[-1].head)
    world.sandbox.webhooks.take()
    world.now += 1
    return pulls


def label_at_once(world, pulls):
    with world.while_the_bot_looks_away():
        for pull in pulls:
            world.api("POST", f"/issues/{pull.number}/labels", {"labels": ["merge-queue"]})


def report_checks(world, commit, names, conclusion="success"):
    """One workflow run, of which the bot hears only that it has ended."""
    run = world.ci.start_run(commit)
    for name in names:
        world.ci.job(run, commit, name, conclusion)
    world.sandbox.webhooks.take()
    world.sandbox.actions.finish_run(run)


@contextmanager
def metered(world, around=None):
    """Counts the bot's work, all of which is in its routing, sweeps and passes. `around` wraps each of those."""
    spent, working, start = Counter(), set(), len(world.sandbox.requests)

    def count(what):
        spent[what] += threading.get_ident() in working

    def watched(work):
        def call(*args):
            working.add(threading.get_ident())
            try:
                return around(work, *args) if around else work(*args)
            finally:
                working.discard(threading.get_ident())

        return call

    class Counted(subprocess.Popen):
        def __init__(self, *args, **options):
            count("git processes")
            super().__init__(*args, **options)

    listening = (world.bot.database, "before_cursor_execute", lambda *_: count("SQL statements"))
    event.listen(*listening)
    steps = {name: watched(getattr(world.bot, name)) for name in ("route", "sweep", "run")}
    with patch.multiple(world.bot, **steps), patch("subprocess.Popen", Counted):
        yield spent
    event.remove(*listening)
    asked = [one for one in world.sandbox.requests[start:] if one.actor == BOT and one.path.startswith("/repos/")]
    spent["requests"], spent["writes"] = len(asked), sum(one.method != "GET" for one in asked)
