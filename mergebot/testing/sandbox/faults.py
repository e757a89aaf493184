"""Writes that go wrong in the ways that GitHub's have been seen to (contract, section 8).

`choose` is asked about every write, git pushes included, and may return an `Injection`. A spoilt write is answered
502 or not at all, except that one delivered twice gets the second answer, and one with stale reads its own.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum

from cachetools import LRUCache

from mergebot.testing.sandbox.errors import ApiError
from mergebot.testing.sandbox.hub import Hub
from mergebot.testing.sandbox.routing import Call, Incoming, Reply, Route, failure, reply

_REMEMBERED_READS = 64


class Fault(StrEnum):
    NOT_EXECUTED = "not executed"  # the write fails, and nothing happens
    ANSWER_LOST = "answer lost"  # the write happens, and its answer is an error or never comes
    LATE = "committed late"  # the write seems to fail, and happens later
    TWICE = "delivered twice"  # the write is carried out twice
    PARTLY_DONE = "partly done"  # the base moves, and the pull request stays open
    STALE_READS = "stale reads"  # for a while, the API shows the App the world from before the write


@dataclass(frozen=True)
class Injection:
    fault: Fault
    seconds: float = 0  # how late, or for how long stale
    hang_up: bool = False  # drop the connection instead of answering 502


@dataclass(frozen=True)
class Attempted:
    """A write as it arrived. Whatever it causes stands in the ledger under its `serial`."""

    serial: int
    at: float
    actor: str
    method: str
    path: str
    body: bytes = field(repr=False)


class Faults:
    """`choose` is asked about every write, git pushes included. `log` holds each, with what was done to it."""

    def __init__(self, hub: Hub) -> None:
        self._hub = hub
        self.choose: Callable[[Attempted], Injection | None] | None = None
        self.log: list[tuple[Attempted, Injection | None]] = []
        self._late: list[tuple[float, int, Route, Call]] = []
        self._reads: LRUCache[str, Callable[[], Reply]] = LRUCache(_REMEMBERED_READS)
        self._stale: dict[str, Reply] = {}
        self._stale_until = 0.0

    def once(self, injection: Injection, matches: Callable[[Attempted], bool]) -> None:
        """Spoil the next write that matches."""
        chosen: list[Attempted] = []

        def choose(write: Attempted) -> Injection | None:
            if chosen or not matches(write):
                return None
            chosen.append(write)
            return injection

        self.choose = choose

    @property
    def next_late(self) -> float | None:
        return min([late[0] for late in self._late] + [work[0] for work in self._hub.background], default=None)

    def commit_late(self) -> None:
        """Carry out the late writes and the asynchronous merges whose time has come. Any request does this too."""
        with self._hub.lock:
            while self._late and self._late[0][0] <= self._hub.clock():
                self._execute(*self._late.pop(0)[1:])
            self._hub.catch_up()

    def write(self, route: Route, call: Call) -> Reply:
        """Call with the hub's lock held."""
        if self.choose is None or call.actor.is_jwt or call.request.path.endswith("/graphql"):
            return route.handler(call)
        request, now = call.request, self._hub.clock()
        attempted = Attempted(len(self.log), now, call.actor.login, request.method, request.path, request.body)
        injection = self.choose(attempted)
        self.log.append((attempted, injection))
        match injection.fault if injection else None:
            case Fault.LATE if injection:
                self._late = sorted(
                    [*self._late, (now + injection.seconds, attempted.serial, route, call)], key=lambda late: late[:2]
                )
            case Fault.ANSWER_LOST | Fault.PARTLY_DONE if injection:
                self._execute(attempted.serial, route, call, partly=injection.fault is Fault.PARTLY_DONE)
            case Fault.TWICE:
                self._execute(attempted.serial, route, call)
                return self._execute(attempted.serial, route, call)
            case Fault.STALE_READS if injection:
                self._freeze_reads(now + injection.seconds)
                return self._execute(attempted.serial, route, call)
            case None:
                return self._execute(attempted.serial, route, call)
        return Reply(0) if injection and injection.hang_up else reply({"message": "Server Error"}, 502)

    def read(self, request: Incoming, render: Callable[[], Reply]) -> Reply:
        """One of the App's API reads. Call with the hub's lock held."""
        if self.choose is None:
            return render()
        key = f"{request.path}?{sorted(request.query.items())}"
        self._reads[key] = render
        if self._hub.clock() < self._stale_until and (old := self._stale.get(key)):
            return Reply(old.status, old.body, dict(old.headers))
        return render()

    def _freeze_reads(self, until: float) -> None:
        if self._hub.clock() >= self._stale_until:
            self._stale = {key: _answer(render) for key, render in list(self._reads.items())}
            self._stale_until = until

    def _execute(self, serial: int, route: Route, call: Call, *, partly: bool = False) -> Reply:
        self._hub.cause, self._hub.leaves_pulls_open = serial, partly
        try:
            return _answer(lambda: route.handler(call))
        finally:
            self._hub.cause, self._hub.leaves_pulls_open = None, False


def _answer(handle: Callable[[], Reply]) -> Reply:
    try:
        return handle()
    except ApiError as error:
        return failure(error)
