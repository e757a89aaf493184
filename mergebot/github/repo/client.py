"""What every request to one repository shares: its address, and making sure that it is still ours."""

from collections.abc import Iterable
from typing import TypeVar
from urllib.parse import quote

from mergebot.github import wire
from mergebot.github.errors import NotSent, OutOfReach, Refused, TooEarly, Unavailable
from mergebot.github.http import Http, Params

T = TypeVar("T")

GONE = (404, 410)


class RepoClient:
    def __init__(self, http: Http, repository_id: int, full_name: str, *, app_id: int, login: str) -> None:
        self._http, self.app_id, self.login = http, app_id, login
        self._id, self._path = repository_id, f"/repos/{full_name}"
        self._runs_ended: set[str] = set()
        self._pinned: set[str] = set()  # the checks that the rules read so far want from one App, case-folded
        known = http.remembered(self._path)
        last = wire.parse(wire.Repository, known) if known else None
        if known and last and (last.id, last.full_name) == (repository_id, full_name):
            self._learn(known)
        else:
            self.refresh()

    def refresh(self) -> None:
        """Read the repository's settings again. Every push changes that answer, so each pass would pay for it."""
        self._learn(self._http.get(self._path))

    def _learn(self, answer: bytes) -> None:
        self.facts = wire.parse(wire.Repository, answer).fact()
        if self.facts.id != self._id:  # a renamed repository's old name redirects, until somebody else takes it
            raise OutOfReach(f"{self._path} is now another repository")
        self._root = f"/repos/{self.facts.full_name}"

    def confirm_reach(self) -> None:
        """Ask before believing a refusal, or that something is missing: the whole repository may be the cause."""
        try:
            self.refresh()
        except Refused as refusal:
            raise OutOfReach(f"{self._path}: {refusal}") from refusal
        except Unavailable as error:
            raise NotSent(str(error)) from error
        if self.facts.archived:
            raise OutOfReach(f"{self._path} is archived")
        if not self._root.casefold().startswith(self._path.casefold().rpartition("/")[0] + "/"):
            raise OutOfReach(f"{self._path} has another owner")  # if it is public, it can still be read

    def forget_except(self, subjects: Iterable[int | str]) -> None:
        """Of the answers about pull requests and commits, keep those about these, and those that were just read."""
        self._http.forget_except(set(map(str, subjects)))

    def quota_left(self) -> float:
        """The share of the installation's hourly requests that is unspent. It asks nothing."""
        return self._http.quota_left()

    def _find(
        self, shape: type[T], path: str, params: Params | None = None, *, often_missing: bool = False
    ) -> T | None:
        try:
            return wire.parse(shape, self._http.get(self._root + path, params))
        except Refused as refusal:
            if refusal.status != 404:
                raise
        except TooEarly:
            if not often_missing:
                raise
        if not often_missing:
            self.confirm_reach()
        return None

    def _list(self, shape: type[list[T]], path: str, params: Params | None = None) -> list[T]:
        return [item for page in self._http.pages(self._root + path, params) for item in wire.parse(shape, page)]


def quoted(name: str) -> str:
    return quote(name, safe="")
