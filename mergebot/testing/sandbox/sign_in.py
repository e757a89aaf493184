"""The web flow by which a person gives the App a token of their own."""

import base64
import hashlib
import secrets
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from mergebot.testing.sandbox.accounts import Account

CODE_SECONDS = 10 * 60  # [docs]
TOKEN_SECONDS = 8 * 60 * 60  # [docs]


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
