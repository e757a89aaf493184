"""One request by someone who is signed in, and what they may see."""

import re
from dataclasses import dataclass
from urllib.parse import urlencode

from sqlmodel import Session
from starlette.requests import Request
from starlette.responses import Response

from mergebot.github.users import Access, Person
from mergebot.store.sessions import SignedIn
from mergebot.store.tables import RepositoryRow
from mergebot.web.dashboard import boards
from mergebot.web.dashboard.site import Problem, Site, not_found

_NAME = re.compile(r"[\w.-]{1,100}/[\w.-]{1,100}", re.ASCII)


@dataclass(frozen=True)
class Visit:
    site: Site
    request: Request
    form: dict[str, str]
    signed_in: SignedIn
    person: Person

    @property
    def now(self) -> float:
        return self.site.bot.clock()

    @property
    def page(self) -> int:
        given = self.request.query_params.get("page", "")
        return int(given) if re.fullmatch("[1-9][0-9]{0,5}", given) else 1

    def database(self) -> Session:
        return Session(self.site.bot.database)

    def number(self, name: str) -> int:
        """From the path."""
        if not re.fullmatch("[1-9][0-9]{0,8}", given := self.request.path_params[name]):
            raise not_found()
        return int(given)

    def render(self, template: str, **values: object) -> Response:
        return self.site.render(self.request, template, 200, login=self.person.login, **values)

    def readable(self) -> list[RepositoryRow]:
        known = self._installed(None)
        allowed = self.site.users.readable(self.signed_in.token, {one.id: one.full_name for one in known})
        return [repository for repository in known if repository.id in allowed]

    def enter(self, needs: Access) -> "RepositoryVisit":
        """The repository that the path names. To act, access is asked for afresh."""
        name = "{owner}/{name}".format_map(self.request.path_params)
        if not _NAME.fullmatch(name):
            raise not_found()
        users, token, fresh = self.site.users, self.signed_in.token, needs > Access.READ
        known = self._installed(name)
        if not known:  # GitHub is asked all the same, so that neither the delay nor an outage tells the two apart
            users.access(token, None, name, fresh=fresh)
        for repository in known:
            access = users.access(token, repository.id, name, fresh=fresh)
            if access >= needs:
                return RepositoryVisit(
                    self.site, self.request, self.form, self.signed_in, self.person, repository, access
                )
            if access:
                raise Problem(403, "That needs write access", "You can read this repository, but not act on its queue.")
        raise not_found()

    def _installed(self, name: str | None) -> list[RepositoryRow]:
        with self.database() as session:
            return boards.installed(session, name)


@dataclass(frozen=True)
class RepositoryVisit(Visit):
    repository: RepositoryRow
    access: Access

    @property
    def home(self) -> str:
        return f"/r/{self.repository.full_name}"

    def render(self, template: str, **values: object) -> Response:
        may_act, values["maintainer"] = self.access >= Access.WRITE, self.access >= Access.MAINTAIN
        base = values.setdefault("base", self.request.query_params.get("base") or self.repository.default_branch)
        values["at_base"] = "" if base == self.repository.default_branch else f"?{urlencode({'base': base})}"
        return super().render(template, repository=self.repository, home=self.home, may_act=may_act, **values)
