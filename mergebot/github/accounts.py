"""Whose repositories the bot serves: the accounts in the settings, or else the one that owns the App."""

import math
from collections.abc import Callable

from pydantic import BaseModel

from mergebot.github import wire
from mergebot.github.http import Http

_RETRY_SECONDS = 10.0
_TRUSTED_SECONDS = 60.0


class _Owned(BaseModel):
    login: wire.Text = wire.at("owner", "login", default="")
    enterprise: wire.Text = wire.at("owner", "slug", default="")

    def accounts(self) -> tuple[str, ...]:
        if self.login:
            return (self.login.lower(),)
        return ("*",) if self.enterprise else ()  # GitHub lets only an enterprise's own organisations install its App


class Accounts:
    def __init__(self, listed: tuple[str, ...], as_app: Http, clock: Callable[[], float]) -> None:
        self._listed, self._as_app, self._clock = listed, as_app, clock
        self._served: tuple[str, ...] | None = listed or None
        self._asked_at, self._met_a_stranger = -math.inf, False

    def serves(self, account: str) -> bool:
        """It asks nothing. Until the owner has been learnt, nobody is served."""
        served = not {"*", account.lower()}.isdisjoint(self._served or ())
        self._met_a_stranger |= not served
        return served

    def learn(self) -> None:
        if not self._listed:
            self._asked_at, self._met_a_stranger = self._clock(), False
            self._served = wire.parse(_Owned, self._as_app.get("/app")).accounts()

    def are_known(self) -> bool:
        """Asks GitHub now and then, if they are not, or if a stranger may be the owner under a new name."""
        since = self._clock() - self._asked_at
        if since >= _RETRY_SECONDS if self._served is None else (self._met_a_stranger and since >= _TRUSTED_SECONDS):
            self.learn()
        return self._served is not None
