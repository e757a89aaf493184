"""Users, Apps and what their tokens may do."""

import base64
import hashlib
import secrets
from dataclasses import dataclass, field
from urllib.parse import urlsplit

ROLES = ("none", "read", "triage", "write", "maintain", "admin")
LEVELS = ("none", "read", "write")


@dataclass(frozen=True)
class Account:
    id: int
    login: str
    type: str = "User"

    @property
    def email(self) -> str:
        return f"{self.id}+{self.login}@users.noreply.github.com"


@dataclass(eq=False)
class App:
    """A GitHub App, installed on every repository of the organisation."""

    id: int
    slug: str
    bot: Account
    installation_id: int
    permissions: dict[str, str]
    public_key: bytes | None = None
    has_logo: bool = True
    private: bool = False
    refused_until: float = 0
    refused_as_secondary: bool = False
    refusal_says_how_long: bool = True  # a secondary limit need not [docs]

    @property
    def client_id(self) -> str:
        return f"Iv23li{self.id:014d}"

    def may(self, permission: str, level: str) -> bool:
        return grants(self.permissions, permission, level)


@dataclass(eq=False)
class Installation:
    """The App under test on one account."""

    id: int
    account: Account
    suspended_at: float | None = None
    left_out: set[int] = field(default_factory=set)  # repositories that the owner has not selected


@dataclass(frozen=True, eq=False)
class Actor:
    """Whoever holds a token: a user, an App's installation, or (with a JWT) the App itself."""

    account: Account
    app: App | None = None
    is_jwt: bool = False
    expires_at: float | None = None
    only_permissions: dict[str, str] | None = field(default=None)
    only_repositories: frozenset[int] | None = None
    installation: Installation | None = None
    works_from: float = 0

    @property
    def login(self) -> str:
        return self.account.login

    def app_may(self, permission: str, level: str) -> bool:
        narrowed = self.only_permissions is None or grants(self.only_permissions, permission, level)
        return self.app is not None and self.app.may(permission, level) and narrowed


def grants(permissions: dict[str, str], permission: str, level: str) -> bool:
    held = "read" if permission == "metadata" else permissions.get(permission, "none")
    return LEVELS.index(held) >= LEVELS.index(level)


def at_least(role: str, wanted: str) -> bool:
    return ROLES.index(role) >= ROLES.index(wanted)


@dataclass(frozen=True)
class Grant:
    """What a code stands for until it is exchanged."""

    account: Account
    redirect_uri: str
    challenge: str
    expires_at: float

    def is_met_by(self, verifier: str) -> bool:
        digest = hashlib.sha256(verifier.encode()).digest()
        return not self.challenge or self.challenge == base64.urlsafe_b64encode(digest).decode().rstrip("=")


@dataclass
class SignIn:
    client_secret: str = field(default_factory=lambda: secrets.token_hex(20))
    callback_urls: list[str] = field(default_factory=list)
    browsing_as: Account | None = None  # someone who has authorised the App before, and so is not asked again
    grants: dict[str, Grant] = field(default_factory=dict)

    def accepts(self, redirect_uri: str) -> bool:
        """It must match exactly [docs]. The sandbox's ready-made App names none, and takes any on loopback."""
        if self.callback_urls:
            return redirect_uri in self.callback_urls
        try:
            parts = urlsplit(redirect_uri)
        except ValueError:
            return False
        plain = redirect_uri.isascii() and redirect_uri.isprintable() and not {"@", "\\", "?", "#"} & set(redirect_uri)
        return plain and parts.scheme in ("http", "https") and parts.hostname in ("127.0.0.1", "localhost", "::1")
