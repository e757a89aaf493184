"""The sandbox, the bot and a maintainer, wired together for scenes to play on."""

import os
import shlex
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
from rich.box import SIMPLE_HEAD
from rich.console import Console
from rich.live import Live
from rich.spinner import Spinner
from rich.table import Column, Table
from rich.text import Text

from mergebot.planning.text import printable
from mergebot.testing.demo.errors import DemoFailed, UnusablePort, require, tail
from mergebot.testing.demo.maintainer import Maintainer, PullRequest, git, tree_of
from mergebot.testing.sandbox import Sandbox

_START_SECONDS = 60
# The real defaults would leave an audience waiting for minutes after the bot is killed.
_IMPATIENT = {
    "MERGEBOT_SWEEP_SECONDS": "2",
    "MERGEBOT_IN_FLIGHT_SECONDS": "3",
    "MERGEBOT_PUSHES_PER_MINUTE": "600",
    "no_proxy": "127.0.0.1",
}
_OWN_CI = {None: ("…", "dim"), "success": ("passed", "green"), "failure": ("failed", "red")}
REPOSITORY = "acme/shop"
BOT = "mergebot[bot]"
_PATIENCE_SECONDS = 45  # with nothing written to the sandbox and no CI running


class Bot:
    def __init__(self, settings: dict[str, str], log: Path, port: int) -> None:
        """With port 0, it takes any free one."""
        try:
            with socket.create_server(("127.0.0.1", port)) as free:
                self._port: int = free.getsockname()[1]
        except OSError as error:
            raise UnusablePort(f"cannot listen on port {port}: {os.strerror(error.errno or 0)}") from None
        self.url = f"http://127.0.0.1:{self._port}"
        self.log = log
        # Inherited settings could point the demo at a real deployment's database.
        inherited = {name: value for name, value in os.environ.items() if not name.upper().startswith("MERGEBOT_")}
        self._environment = inherited | settings | _IMPATIENT
        self._process: subprocess.Popen[bytes] | None = None

    @property
    def pid(self) -> int | None:
        return self._process.pid if self._process else None

    def start(self) -> None:
        with self.log.open("ab") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-m", "mergebot", "serve", "--port", str(self._port)],
                cwd=self.log.parent,
                env=self._environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
            )
        deadline = time.monotonic() + _START_SECONDS
        with httpx.Client(base_url=self.url, trust_env=False) as client:
            while not _is_healthy(client):
                self.require_alive()
                require(time.monotonic() < deadline, f"The bot did not become healthy:\n{tail(self.log)}")
                time.sleep(0.1)

    def kill(self) -> None:
        """SIGKILL, so that it has no chance to tidy up."""
        if self._process:
            self._process.kill()
            self._process.wait()
            self._process = None

    def require_alive(self) -> None:
        if self._process and self._process.poll() is not None:
            raise DemoFailed(f"The bot exited by itself with status {self._process.returncode}:\n{tail(self.log)}")


def _is_healthy(client: httpx.Client) -> bool:
    try:
        return client.get("/healthz").is_success
    except httpx.TransportError:
        return False


# The story as it is told, above a live table of the queue. Without a terminal, just the story.


class Display:
    def __init__(self) -> None:
        self._console = Console(highlight=False)
        self._started = time.monotonic()
        self.live = Live(
            Spinner("line", "Starting a local GitHub and the bot"), console=self._console, refresh_per_second=8
        )
        self.is_live = self._console.is_terminal

    def heading(self, title: str) -> None:
        self._console.print(Text(f"\n{title}", "bold"))

    def say(self, sentence: str, style: str = "") -> None:
        clock = f"{time.monotonic() - self._started:6.1f}s  "
        self._console.print(Text.assemble((clock, "dim"), (printable(sentence), style)), soft_wrap=True)

    def show(self, pull_requests: Sequence[PullRequest], footer: str) -> None:
        if not self.is_live:
            return
        table = Table(
            Column("", justify="right", min_width=3),
            Column("Pull request", no_wrap=True, ratio=1),
            Column("Own CI", min_width=6),
            Column("mergebot", no_wrap=True, ratio=1),
            box=SIMPLE_HEAD,
            caption=footer,
            width=min(self._console.width, 120),
        )
        for pull in pull_requests:
            own_ci = Text(*_OWN_CI.get(pull.own_ci, (str(pull.own_ci), "yellow")))
            table.add_row(str(pull), Text(printable(pull.title)), own_ci, _status(pull))
        self.live.update(table)


def _status(pull: PullRequest) -> Text:
    if pull.merged:
        return Text(f"✓ {pull.status or 'Merged'}", "green")
    if pull.ejected:
        return Text(f"✗ {pull.status}", "red")
    return Text(f"• {pull.status}", "yellow") if pull.status else Text("not queued", "dim")


@dataclass(frozen=True)
class CiJob:
    name: str
    command: str
    reads: tuple[str, ...] = (".",)  # for the demo's own check of what landed; the bot is not told


@dataclass
class Stage:
    sandbox: Sandbox
    bot: Bot
    maintainer: Maintainer
    display: Display
    _gates: Path
    _jobs: list[CiJob] = field(default_factory=list)

    def say(self, sentence: str, style: str = "") -> None:
        self.display.say(sentence, style)

    def show_the_way(self) -> None:
        self.sandbox.browse_as("acme-admin")
        self.say(f"The dashboard is at {self.bot.url}/r/{REPOSITORY}, and signing in takes one click.", "bold")

    def linger(self) -> None:
        self.display.live.stop()
        self.show_the_way()
        self.say("It stays open until you press Ctrl-C.")
        with suppress(KeyboardInterrupt):
            while True:
                self.bot.require_alive()
                time.sleep(0.5)

    def start_ci(self, *jobs: CiJob, runners: int) -> None:
        self._jobs = list(jobs)
        self.sandbox.start_ci({job.name: self._script(job) for job in jobs}, runners)

    def _script(self, job: CiJob) -> str:
        """A CI that reads the plan: on a build, a job that was not asked for does nothing."""
        return f"""\
plan=$(git log -1 --format=%B)
case "$plan" in
  *'Mergebot-Job: "{job.name}"'*) ;;
  "mergebot build "*) echo "Not in the plan."; exit 0 ;;
esac
while [ -e {shlex.quote(str(self._gates / job.name))} ]; do sleep 0.1; done
{job.command}"""

    @contextmanager
    def ci_held(self, only: str | None = None) -> Iterator[None]:
        """Keep jobs from finishing, so that a scene can act while builds are certain to be under way."""
        gates = [self._gates / job.name for job in self._jobs if only in (None, job.name)]
        for gate in gates:
            gate.touch()
        yield
        for gate in gates:
            gate.unlink()

    def wait_for(self, what: str, happened: Callable[[], object]) -> None:
        writes, last_progress = -1, time.monotonic()
        while True:
            self.bot.require_alive()
            if writes != (writes := len(self.sandbox.ledger)):
                last_progress = time.monotonic()
                self._refresh()
            if happened():
                return
            if time.monotonic() - last_progress > _PATIENCE_SECONDS:
                if any(self._gates.iterdir()) or not self.maintainer.ci_is_busy():
                    raise DemoFailed(f"Gave up waiting for {what}. The bot's log ends:\n{tail(self.bot.log)}")
                last_progress = time.monotonic()
            time.sleep(0.2)

    def enqueue(self, *pulls: PullRequest) -> None:
        """Label each one once the bot has answered the one before, which fixes their order."""
        for pull in pulls:
            self.maintainer.label(pull)
            self.say(f"{pull} is labelled: {pull.title}")
            self._wait_for_status(pull)

    def expect_landed(self, *pulls: PullRequest) -> None:
        for pull in pulls:
            self._wait_for_verdict(pull)
            require(pull.landed, f"{pull} should have landed, but: {pull.status}")
            self.say(f"{pull} is merged: {pull.status}", "green")

    def expect_ejected(self, pull: PullRequest) -> None:
        self._wait_for_verdict(pull)
        require(pull.ejected, f"{pull} should have been ejected, but: {pull.status}")
        maintainer = self.maintainer
        self.wait_for(f"{pull} to be told why", lambda: maintainer.comments(pull) and not maintainer.is_labelled(pull))
        self.say(f"{pull} has a comment and has lost its label: {pull.status}", "red")

    def builds(self) -> list[str]:
        """The commit of each build that the bot has started."""
        return self._pushed_by_bot(lambda ref: ref.startswith("refs/heads/mergebot/"))

    def plan(self, commit: str) -> list[str]:
        message = git(self.sandbox.repo_path(REPOSITORY), "log", "-1", "--format=%B", commit)
        return [job.name for job in self._jobs if f'Mergebot-Job: "{job.name}"' in message]

    def tree(self, revision: str) -> str:
        return tree_of(self.sandbox.repo_path(REPOSITORY), revision)

    def audit(self) -> None:
        """Check the landing rule against the sandbox's ledger, not the bot's own records."""
        self.display.heading("The sandbox's ledger")
        builds, landings = self.builds(), self._pushed_by_bot(lambda ref: ref == "refs/heads/main")
        require(bool(landings), "The bot never moved main.")
        for job in self._jobs:
            ran = [commit for commit in builds if job.name in self.plan(commit)]
            proven = {self._inputs(job, one) for one in ran if self.maintainer.ci_result(one, job.name) == "success"}
            for commit in landings:
                untouched = self._inputs(job, commit) == self._inputs(job, f"{commit}^")
                require(
                    untouched or self._inputs(job, commit) in proven, f"{commit} landed without passing {job.name}."
                )
        require(len(builds) == len(set(builds)), "A build was started twice.")
        self.say(f"Landings: {len(landings)}, each after every job that it touches had passed.", "green")
        self.say(f"Builds: {len(builds)}, none started twice.", "green")

    def _inputs(self, job: CiJob, commit: str) -> str:
        return git(self.sandbox.repo_path(REPOSITORY), "ls-tree", commit, "--", *job.reads)

    def _wait_for_status(self, pull: PullRequest) -> None:
        self.wait_for(f"the bot to notice {pull}", lambda: pull.status)

    def _wait_for_verdict(self, pull: PullRequest) -> None:
        self.wait_for(f"{pull} to land or be ejected", lambda: pull.landed or pull.ejected)

    def _pushed_by_bot(self, wanted: Callable[[str], bool]) -> list[str]:
        moves = (write.detail for write in self.sandbox.ledger if write.kind == "ref" and write.actor == BOT)
        return [move["new"] for move in moves if wanted(move["ref"]) and (move["new"] or "").strip("0")]

    def _refresh(self) -> None:
        self.maintainer.look_again()
        bot = f"pid {self.bot.pid}" if self.bot.pid else "down"
        footer = f"bot: {bot} · builds: {len(self.builds())} · webhooks: {len(self.sandbox.webhooks.sent)}"
        self.display.show(self.maintainer.pull_requests, footer)


@contextmanager
def set_stage(*, keep_open: bool, port: int) -> Iterator[Stage]:
    """An empty repository and a bot yet to be started, in a directory that goes when they do."""
    with ExitStack() as cleanup:
        directory = Path(cleanup.enter_context(TemporaryDirectory(prefix="mergebot-demo-", ignore_cleanup_errors=True)))
        display = Display()
        sandbox = cleanup.enter_context(Sandbox(directory / "sandbox"))
        bot = Bot(sandbox.env, directory / "bot.log", port)
        cleanup.callback(bot.kill)
        sandbox.webhooks.url = f"{bot.url}/webhook"
        api = httpx.Client(
            base_url=f"{sandbox.api_url}/repos/{REPOSITORY}",
            headers={"Authorization": f"Bearer {sandbox.token}"},
            timeout=30,
            trust_env=False,
        )
        git(directory, "init", "--quiet", "checkout")
        maintainer = Maintainer(cleanup.enter_context(api), sandbox.git_url, directory / "checkout")
        if display.is_live:
            cleanup.enter_context(display.live)
        (directory / "gates").mkdir()
        stage = Stage(sandbox, bot, maintainer, display, directory / "gates")
        yield stage
        if keep_open:
            stage.linger()
