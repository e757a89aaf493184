"""The App: who it is, where it is installed, and the tokens that it acts with."""

import math
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, partial

import httpx
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from githubkit import AppAuthStrategy
from pydantic import BaseModel, SecretStr

from mergebot.github import glances, wire
from mergebot.github.answers import Memory
from mergebot.github.errors import GitHubError, NotSent, OutOfReach, RateLimited, Refused, Unavailable
from mergebot.github.http import Http, Token, client
from mergebot.github.repo import Repo
from mergebot.planning import limits
from mergebot.planning.facts import Installation, Repository
from mergebot.planning.sweeping import Glance, Queue
from mergebot.settings import Settings, SettingsError

_RETRY_SECONDS = 10.0
_TRUSTED_SECONDS = 60.0
_RENEW_BEFORE = 5 * 60
_PAUSES = (1.0, 2.0, 3.0)  # between tries of a new token
_HOPELESS_AFTER = 60.0


class _Owned(BaseModel):
    login: wire.Text = wire.at("owner", "login", default="")
    enterprise: wire.Text = wire.at("owner", "slug", default="")

    def accounts(self) -> tuple[str, ...]:
        if self.login:
            return (self.login.lower(),)
        return ("*",) if self.enterprise else ()  # GitHub lets only an enterprise's own organisations install its App


class Accounts:
    """Whose repositories the bot serves: the accounts in the settings, or else the one that owns the App."""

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


class _Token(BaseModel):
    token: SecretStr
    expires_at: wire.Time
    permissions: dict[str, str] = wire.at("permissions", default={})
    has_worked: bool = False
    made_at: float = 0.0


class _Installation(wire.Identified):
    suspended_at: str | None = None
    account: str = wire.at("account", "login", default="")
    permissions: dict[str, str] = wire.at("permissions", default={})
    events: list[str] = wire.at("events", default=[])


class _Repositories(BaseModel):
    repositories: list[wire.Repository]


class _Self(BaseModel):
    slug: str
    html_url: str


@dataclass(frozen=True, slots=True)  # thousands are held at once, and a model takes five times the memory
class DeliveryAttempt:
    """One try by GitHub at delivering a webhook. All tries at the same one share its GUID."""

    id: wire.Id
    guid: str
    delivered_at: wire.Time
    redelivery: bool = False
    status_code: int = 0


class App:
    def __init__(self, settings: Settings, clock: Callable[[], float]) -> None:
        self.id = settings.app_id
        self._api_url, self._clock = _api_url(settings), clock
        self.memory = Memory(clock)
        self._as_app = Http(client(self._api_url, AppAuthStrategy(self.id, _key(settings))), self.memory, clock)
        self.accounts = Accounts(settings.allowed_accounts, self._as_app, clock)
        self._as_installation = client(self._api_url)
        self._tokens: dict[tuple[int, int | None], _Token] = {}
        self._renewing: dict[tuple[int, int | None], threading.Lock] = {}

    @cached_property
    def _self(self) -> _Self:
        return wire.parse(_Self, self._as_app.get("/app"))

    @property
    def login(self) -> str:
        return f"{self._self.slug}[bot]"

    @property
    def install_url(self) -> str:
        return f"{self._self.html_url}/installations/new"

    def installations(self) -> list[int]:
        listed = self._as_app.pages("/app/installations", most=limits.REPOSITORIES)
        found = [one for page in listed for one in wire.parse(list[_Installation], page) if not one.suspended_at]
        if not all(self.accounts.serves(one.account) for one in found):
            self.accounts.learn()
        return [one.id for one in found if self.accounts.serves(one.account)]

    def installation_on(self, full_name: str) -> Installation | None:
        try:
            one = wire.parse(_Installation, self._as_app.get(f"/repos/{full_name}/installation"))
        except Refused as refusal:
            if refusal.status == 404:
                return None
            raise
        return Installation(one.id, one.account, bool(one.suspended_at), one.permissions, frozenset(one.events))

    def repository(self, installation: int, full_name: str) -> Repository:
        return wire.parse(wire.Repository, self._http(installation).get(f"/repos/{full_name}")).fact()

    def repositories(self, installation: int) -> list[Repository]:
        pages = self._http(installation).pages("/installation/repositories", most=limits.REPOSITORIES)
        return [one.fact() for page in pages for one in wire.parse(_Repositories, page).repositories]

    def glance(self, installation: int, queues: Sequence[Queue], usual_labels: Sequence[str]) -> dict[int, Glance]:
        """By the queues' ids. One that has never been read is taken to have the usual labels."""
        return glances.glance(self._http(installation), queues, usual_labels)

    def quota_left(self, installation: int, resource: str = "core") -> float:
        return self._http(installation).quota_left(resource)

    def delivery_attempts(self) -> Iterator[DeliveryAttempt]:
        """Newest first, read only as far as they are used. GitHub's filter for failures would miss timeouts."""
        for page in self._as_app.fresh_pages("/app/hook/deliveries"):
            yield from wire.parse(list[DeliveryAttempt], page)

    def redeliver(self, attempt: int) -> None:
        self._as_app.send("POST", f"/app/hook/deliveries/{attempt}/attempts")

    @contextmanager
    def repo(self, installation: int, repository_id: int, full_name: str, base: str = "") -> Iterator[Repo]:
        http = self._http(installation, (repository_id, base))
        with http.connected():
            yield Repo(http, repository_id, full_name, app_id=self.id, login=self.login)

    def token(self, installation: int, renew: bool = False, *, only: int | None = None) -> str:
        """A name can pass to another repository at any moment. A token for `only` this one can do nothing there."""
        return self._token(installation, renew, only=only).secret

    def _token(self, installation: int, renew: bool, *, only: int | None = None) -> Token:
        scope = installation, only
        with self._renewing.setdefault(scope, threading.Lock()):  # a slow answer holds up no other installation
            known = self._tokens.get(scope)
            if known is None or known.expires_at - _RENEW_BEFORE < self._clock():
                known = self._tokens[scope] = self._new_token(installation, only)
            elif renew:  # a newer token is the likelier to be refused, so it has to be needed
                newer = self._new_token(installation, only)
                if newer.permissions != known.permissions or not self._works(installation, known):
                    known = self._tokens[scope] = newer
                else:  # some of GitHub's servers may have yet to hear of it
                    time.sleep(self._new_for(known))
            if not known.has_worked:
                self._wait_for(scope, known)
            return Token(known.token.get_secret_value(), self._new_for(known))

    def _wait_for(self, scope: tuple[int, int | None], token: _Token) -> None:
        """For a few seconds, a new token can get 401, 403 or 404. Nothing is asked with it until that is over."""
        for pause in (*_PAUSES, None):
            if self._works(scope[0], token):
                token.has_worked = True
                return
            if pause:
                time.sleep(pause)
        if self._clock() - token.made_at >= _HOPELESS_AFTER:
            self._tokens.pop(scope, None)
        raise NotSent(f"GitHub does not yet accept its new token for installation {scope[0]}")

    def _works(self, installation: int, token: _Token) -> bool:
        tried = Token(token.token.get_secret_value())
        try:
            return Http(self._as_installation, self.memory, self._clock, installation, lambda _: tried).token_works()
        except Unavailable as error:  # the request that wanted the token was never made
            raise NotSent(str(error)) from error

    def forget_token(self, installation: int, only: int) -> None:
        if (known := self._tokens.get((installation, only))) and known.has_worked and not self._new_for(known):
            self._tokens.pop((installation, only), None)

    def _new_for(self, token: _Token) -> float:
        age = self._clock() - token.made_at
        return sum(_PAUSES) - age if 0 <= age < sum(_PAUSES) else 0.0

    def _new_token(self, installation: int, only: int | None) -> _Token:
        path, body = f"/app/installations/{installation}/access_tokens", {"repository_ids": [only]} if only else None
        try:
            token = wire.parse(_Token, self._as_app.send("POST", path, body))
        except RateLimited:
            raise
        except GitHubError as error:  # whatever went wrong, the request that wanted the token was never made
            kind = OutOfReach if isinstance(error, Refused) else NotSent
            raise kind(f"no token for installation {installation}: {error}") from error
        token.made_at = self._clock()
        return token

    def _http(self, installation: int, queue: tuple[int, str] | None = None) -> Http:
        """Reads share the installation's token, so that a repository which is only swept needs none of its own."""
        token = partial(self._token, installation)
        writing = partial(token, only=queue[0]) if queue else None
        return Http(self._as_installation, self.memory, self._clock, installation, token, queue, writing)


def _api_url(settings: Settings) -> str:
    with suppress(httpx.InvalidURL):
        if httpx.URL(settings.github_api_url).host:
            return settings.github_api_url
    raise SettingsError("MERGEBOT_GITHUB_API_URL must be http[s]://HOST[:PORT][/PATH]")


def _key(settings: Settings) -> str:
    try:
        pem = settings.private_key_file.read_text(encoding="utf-8-sig")
        key = load_pem_private_key(pem.encode(), password=None, unsafe_skip_rsa_key_validation=True)
    except (OSError, ValueError, TypeError, UnsupportedAlgorithm) as error:
        raise SettingsError("MERGEBOT_PRIVATE_KEY_FILE: not a readable, unencrypted PEM private key") from error
    if not isinstance(key, RSAPrivateKey):
        raise SettingsError("MERGEBOT_PRIVATE_KEY_FILE: not an RSA key. Use the one that GitHub made for the App.")
    return pem
