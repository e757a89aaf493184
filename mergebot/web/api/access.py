"""Who is calling, and what GitHub lets them do at this moment."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated

from fastapi import Depends, Request, Response
from sqlalchemy import Engine

from mergebot import views
from mergebot.github.users import Access, BadToken, Users
from mergebot.store.repositories import NotFound
from mergebot.store.tables import RepositoryRow


class Forbidden(Exception):
    pass


@dataclass(frozen=True)
class Service:
    database: Engine
    users: Users
    clock: Callable[[], float]
    wake: Callable[[], None]


@dataclass(frozen=True)
class Caller:
    service: Service
    login: str
    token: str = field(repr=False)

    def repository(self, owner: str, name: str, needs: Access) -> RepositoryRow:
        """GitHub is asked even about an unknown one, so that neither a delay nor an outage gives a private one away."""
        found = views.repository_named(self.service.database, f"{owner}/{name}")
        known = found if found and found.installed else None
        access = self.service.users.access(self.token, known.id if known else None, f"{owner}/{name}", fresh=True)
        if known is None or not access:
            raise NotFound("there is no such repository here, or this token cannot read it")
        if access < needs:
            raise Forbidden("that takes write access to the repository")
        if needs >= Access.WRITE and not self.service.users.can_push(self.token, f"{owner}/{name}"):
            raise Forbidden(
                "that takes a token that could push to the repository: "
                "give it write access to contents or, if it is a classic one, the `repo` scope"
            )
        return known


def _caller(request: Request, response: Response) -> Caller:
    """Cookies count for nothing here, so no other site can make a browser give an order."""
    service: Service = request.app.state.service
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() not in ("bearer", "token"):
        raise BadToken("send a GitHub token, as `Authorization: Bearer TOKEN`")
    response.headers["Cache-Control"] = "no-store"
    return Caller(service, service.users.who(token.strip()).login, token.strip())


Calling = Annotated[Caller, Depends(_caller)]
