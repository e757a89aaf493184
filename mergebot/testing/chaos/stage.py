"""What all who take part in an episode share: the sandbox, the repository, the time and the dice."""

import heapq
import itertools
import json
import random
from collections.abc import Callable, Mapping
from enum import StrEnum
from typing import Any

from mergebot.git import Git
from mergebot.testing.chaos.direct_api import ask
from mergebot.testing.sandbox import Sandbox
from mergebot.testing.sandbox.bare import Objects, Person

_START = 2_000_000_000.0  # fixed, so that a seed gives the same commits on any day
REPOSITORY = "acme/shop"
PACKAGES = ("api", "web")


class Feature(StrEnum):
    """What only some episodes have. Each is counted if it really happened."""

    READY_LABEL = "merge-when-ready"
    NATIVE_STACK = "a native stack"
    NATIVE_MERGE = "a landing in a native stack"
    OWN_RUNS = "own runs"
    OWN_PROOF = "a landing on an own run's proof"
    DAMAGE = "a damaged mirror"
    CLOCK = "a clock jump"
    SOCKETS = "sockets"


class Timeline:
    def __init__(self) -> None:
        self.now = _START
        self._due: list[tuple[float, int, Callable[[], object]]] = []
        self._order = itertools.count()

    def clock(self) -> float:
        return self.now

    def after(self, seconds: float, action: Callable[[], object]) -> None:
        heapq.heappush(self._due, (self.now + seconds, next(self._order), action))

    @property
    def next_at(self) -> float | None:
        return self._due[0][0] if self._due else None

    def advance(self, to: float) -> None:
        self.now = max(self.now, to)
        while self._due and self._due[0][0] <= self.now:
            heapq.heappop(self._due)[2]()


class Stage:
    def __init__(self, sandbox: Sandbox, origin: Git, timeline: Timeline, dice: random.Random) -> None:
        self.sandbox, self.origin, self.timeline, self.dice = sandbox, origin, timeline, dice
        self.objects = Objects(origin.git_dir)
        self.had: set[Feature] = set()

    def call(self, method: str, path: str, body: object = None, token: str = "") -> Any:
        """As the admin, by default. None if GitHub refuses, as when the label has just gone."""
        headers = {"Authorization": f"Bearer {token or self.sandbox.token}"}
        content = b"" if body is None else json.dumps(body).encode()
        answer = ask(self.sandbox, method, f"/repos/{REPOSITORY}{path}", headers, content)
        return json.loads(answer.body) if 200 <= answer.status < 300 else None

    def tip(self) -> str:
        return self.origin.commit("refs/heads/main").sha

    def commit(self, message: str, parent: str | None, files: Mapping[str, str]) -> str:
        tree = self.objects.commit(parent).tree if parent else None
        for path, text in files.items():
            tree = self._with_file(tree, path, self.objects.write("blob", text.encode()))
        author = Person("Dev", "dev@example.com", int(self.timeline.now))
        return self.objects.write_commit(tree or "", [parent] if parent else [], author, author, message)

    def _with_file(self, tree: str | None, path: str, blob: str) -> str:
        entries = self.objects.entries(tree) if tree else {}
        name, _, rest = path.partition("/")
        inner = entries[name][1] if name in entries else None
        entries[name] = ("40000", self._with_file(inner, rest, blob)) if rest else ("100644", blob)
        in_order = sorted(entries.items(), key=lambda one: one[0] + "/" * (one[1][0] == "40000"))
        rows = (f"{mode} {name}\0".encode() + bytes.fromhex(sha) for name, (mode, sha) in in_order)
        return self.objects.write("tree", b"".join(rows))
