"""Who is signed in to the dashboard.

The browser holds a secret: random bits, and the login that pages show in an outage. The database holds its hash,
and the person's token encrypted with a key that is derived from it. So neither a copy of the database nor a cookie
gives the token away, and processes share no key.
"""

import base64
import hmac
import secrets
from dataclasses import dataclass, field

from cryptography.fernet import Fernet, InvalidToken
from sqlalchemy import Engine
from sqlmodel import Session, col, delete

from mergebot.store.tables import SessionRow

LONGEST_SECONDS = 8 * 60 * 60.0  # as long as GitHub's tokens last
"""Time for which a person stays signed in. Then they sign in again."""


@dataclass(frozen=True)
class SignedIn:
    token: str = field(repr=False)


def csrf(secret: str) -> str:
    return derive(secret, "csrf").hex()


def login(secret: str) -> str:
    """Only to show to whoever holds the secret. It proves nothing."""
    return secret.partition(".")[2]


def derive(secret: str, purpose: str) -> bytes:
    """32 bytes that say nothing of the secret, or of what it gives for another purpose."""
    return hmac.digest(secret.encode(), purpose.encode(), "sha256")


def begin(database: Engine, token: str, login: str, *, now: float, seconds: float) -> str:
    """Returns the secret. Sessions that have expired are cleared away."""
    secret = f"{secrets.token_urlsafe(32)}.{login}"
    sealed = _seal(secret).encrypt(token.encode()).decode()
    with Session(database) as session:
        session.connection().execute(delete(SessionRow).where(col(SessionRow.expires_at) <= now))
        session.add(SessionRow(id=_id(secret), sealed_token=sealed, expires_at=now + seconds))
        session.commit()
    return secret


def find(database: Engine, secret: str, now: float) -> SignedIn | None:
    with Session(database) as session:
        row = session.get(SessionRow, _id(secret))
    if row is None or row.expires_at <= now:
        return None
    try:
        return SignedIn(_seal(secret).decrypt(row.sealed_token).decode())
    except InvalidToken:
        return None


def end(database: Engine, secret: str) -> None:
    with database.begin() as connection:
        connection.execute(delete(SessionRow).where(col(SessionRow.id) == _id(secret)))


def end_all(database: Engine) -> None:
    with database.begin() as connection:
        connection.execute(delete(SessionRow))


def _id(secret: str) -> str:
    return derive(secret, "id").hex()


def _seal(secret: str) -> Fernet:
    return Fernet(base64.urlsafe_b64encode(derive(secret, "seal")))
