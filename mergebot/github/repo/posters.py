"""Which App posted a commit status, where its picture does not say.

An App with no logo has its owner's picture. The full list of statuses names its bot, and the bot's name is the App's.
"""

from dataclasses import replace

from pydantic import BaseModel

from mergebot.github import wire
from mergebot.github.errors import Refused
from mergebot.github.repo.client import RepoClient, quoted
from mergebot.planning.facts import Check


class _Status(wire.Identified):
    creator: wire.Text = wire.at("creator", "login", default="")


class _Suite(BaseModel):
    app_id: int | None = wire.at("app", "id", default=None)
    slug: wire.Text = wire.at("app", "slug", default="")


class _Suites(BaseModel):
    check_suites: list[_Suite]


class Posters(RepoClient):
    def _with_posters(self, commit: str, statuses: list[Check]) -> list[Check]:
        """It asks only about statuses that a rule wants from one App."""
        unknown = {one.id for one in statuses if one.posted_by is None and one.name.casefold() in self._pinned}
        listed = self._list(list[_Status], f"/commits/{commit}/statuses") if unknown else []
        bots = {one.id: one.creator for one in listed if one.id in unknown and one.creator.endswith("[bot]")}
        apps = {bot: self._app_named(bot.removesuffix("[bot]"), commit) for bot in set(bots.values())}
        return [replace(one, posted_by=apps[bots[one.id]]) if one.id in bots else one for one in statuses]

    def _app_named(self, slug: str, commit: str) -> int | None:
        """GitHub hides a private App, but gives it a check suite on each pushed commit if it may write checks."""
        try:
            return wire.parse(wire.Identified, self._http.get(f"/apps/{quoted(slug)}")).id
        except Refused as refusal:
            if refusal.status not in (403, 404):
                raise
        pages = self._http.pages(f"{self._root}/commits/{commit}/check-suites")
        suites = (suite for page in pages for suite in wire.parse(_Suites, page).check_suites)
        return next((suite.app_id for suite in suites if suite.slug == slug), None)
