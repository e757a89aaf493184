"""How far the App has got: from a manifest, to created, to installed."""

from dataclasses import dataclass, field
from enum import StrEnum
from functools import cache
from typing import Annotated, Literal, Self

from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat
from pydantic import BaseModel, Field, model_validator

from mergebot.testing.sandbox.accounts import Account

Url = Annotated[str, Field(pattern=r"^https?://[!-~]+$")]


class Stage(StrEnum):
    ABSENT = "absent"
    CREATED = "created"
    INSTALLED = "installed"


class Hook(BaseModel):
    url: Url  # needed even when it is not active [docs]
    active: bool = True


class Manifest(BaseModel, extra="forbid"):
    name: str = Field("", max_length=34)
    url: Url
    description: str = ""
    public: bool = False
    hook_attributes: Hook | None = None
    redirect_url: Url
    callback_urls: list[Url] = Field([], max_length=10)
    setup_url: Url | None = None
    setup_on_update: bool = False
    request_oauth_on_install: bool = False
    default_events: list[str] = []
    default_permissions: dict[str, Literal["read", "write"]] = {}

    @model_validator(mode="after")
    def _events_need_a_hook(self) -> Self:
        if self.default_events and not self.hook_attributes:  # [unconfirmed]
            raise ValueError("Hook url cannot be blank")
        return self


@dataclass(frozen=True)
class Draft:
    manifest: Manifest
    owner: Account
    state: str | None
    expires_at: float


@dataclass
class Registration:
    stage: Stage = Stage.INSTALLED
    manifest: Manifest | None = None  # None for the App that the sandbox starts with
    owner: Account | None = None
    drafts: dict[str, Draft] = field(default_factory=dict)
    codes: dict[str, Draft] = field(default_factory=dict)

    @property
    def installed(self) -> bool:
        return self.stage is Stage.INSTALLED

    def hears(self, event: str) -> bool:
        if self.manifest is None or not self.installed:
            return self.installed
        hook = self.manifest.hook_attributes
        return bool(hook and hook.active) and event in ("installation", *self.manifest.default_events)


@cache
def key_pair() -> tuple[bytes, bytes]:
    key = rsa.generate_private_key(public_exponent=65537, key_size=2048)
    private = key.private_bytes(Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption())
    return private, key.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)
