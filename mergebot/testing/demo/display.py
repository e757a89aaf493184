"""The story as it is told, above a live table of the queue. Without a terminal, just the story."""

import time
from collections.abc import Sequence

from rich.box import SIMPLE_HEAD
from rich.console import Console
from rich.live import Live
from rich.table import Column, Table
from rich.text import Text

from mergebot.planning.text import printable
from mergebot.testing.demo.maintainer import PullRequest

_OWN_CI = {None: ("…", "dim"), "success": ("passed", "green"), "failure": ("failed", "red")}


class Display:
    def __init__(self) -> None:
        self._console = Console(highlight=False)
        self._started = time.monotonic()
        self.live = Live(console=self._console, refresh_per_second=8)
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
