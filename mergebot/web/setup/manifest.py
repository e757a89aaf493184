"""From the form's answers to what GitHub is asked to create."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

import yaml
from pydantic import BaseModel

from mergebot.settings import PUBLIC_API_URL, SiteSettings, api_address, origin, web_address

_LONGEST_NAME = 34


class Permission(BaseModel):
    access: str
    why: str


class Needs(BaseModel):
    description: str
    public: bool
    permissions: dict[str, Permission]
    events: list[str]

    @property
    def reasons(self) -> dict[str, tuple[str, str]]:
        """The access that each permission needs, and what for."""
        return {name: (one.access, one.why) for name, one in self.permissions.items()}


@cache
def needs() -> Needs:
    """`config/github-app.yml`. A checkout links to it from here, and a wheel holds a copy."""
    return Needs.model_validate(yaml.safe_load(files(__package__).joinpath("github-app.yml").read_text("utf-8")))


@dataclass(frozen=True)
class Choices:
    organization: str  # empty for the user's own account
    api_url: str
    public_url: str | None
    here: str  # the address at which the browser has reached the bot, and to which its cookie belongs

    @property
    def answers(self) -> dict[str, str]:
        """As the form had them."""
        server = "" if self.api_url == PUBLIC_API_URL else self.github_url
        return {"organization": self.organization, "server": server, "public_url": self.public_url or ""}

    @property
    def github_url(self) -> str:
        return web_address(self.api_url)

    @property
    def creation_url(self) -> str:
        owner = f"/organizations/{self.organization}" if self.organization else ""
        return f"{self.github_url}{owner}/settings/apps/new"


def read_choices(form: Mapping[str, str], site: SiteSettings, here: str) -> Choices:
    """What a variable says is not up to the form. Raises `ValueError`, worded for the page."""
    organization = form.get("organization", "").strip()
    if not re.fullmatch(r"([A-Za-z0-9][A-Za-z0-9_-]{0,38})?", organization):
        raise ValueError("Organisation: give its name as it appears in GitHub's addresses, such as acme.")
    api_url = site.github_api_url
    if "github_api_url" not in site.model_fields_set and (server := _address(form, "server", "Enterprise server")):
        api_url = api_address(server)
    return Choices(organization, api_url, site.public_url or _address(form, "public_url", "Public address"), here)


def _address(form: Mapping[str, str], field: str, title: str) -> str | None:
    try:
        return origin(given) if (given := form.get(field, "").strip()) else None
    except ValueError as error:
        raise ValueError(f"{title}: {error}.") from None


def manifest(choices: Choices, *, leads_here: bool) -> dict[str, object]:
    """The address of set-up is always a callback URL, so that a wrong public address does not lock everyone out."""
    asked, here, home = needs(), choices.here, choices.public_url or choices.here
    app: dict[str, object] = {
        "name": f"mergebot {choices.organization}".strip()[:_LONGEST_NAME],
        "description": asked.description,
        "public": asked.public,
        "url": home,
        "redirect_url": f"{here}/setup/callback",
        "callback_urls": [f"{address}/auth/callback" for address in dict.fromkeys((home, here))],
        "setup_url": f"{home if leads_here else here}/",
        "default_permissions": {name: permission.access for name, permission in asked.permissions.items()},
    }
    if choices.public_url:  # GitHub refuses a webhook that has no address, even an inactive one
        app |= {"hook_attributes": {"url": f"{home}/webhook", "active": True}, "default_events": asked.events}
    return app
