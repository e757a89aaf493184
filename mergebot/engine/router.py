"""From stored webhooks, and from the sweep, to hints for the queues that they concern.

One transaction at a time does this, under the routing lock. That keeps deliveries in order, and leaves routers and
sweeps nothing to deadlock over. None of them waits for a row that a pass may have locked.
"""

from collections.abc import Iterator

from sqlalchemy import Engine, Executable, insert
from sqlmodel import Session, col, delete, or_, select, update

from mergebot.github import App, Event, read_event
from mergebot.store.postgres import Lock, take
from mergebot.store.queues import ensure, ensure_queue, hint, hint_label, upsert
from mergebot.store.tables import HintRow, QueueRow, RepositoryRow, SightingRow, Topic
from webhooks import Delivery

_BATCH = 50
_BUSY = col(QueueRow.idle).is_(False)
_ABOUT_PULL_REQUESTS = frozenset({"pull_request", "pull_request_review", "pull_request_review_thread"})
_ABOUT_RULES = frozenset({"branch_protection_rule", "repository_ruleset", "repository"})


def route(database: Engine, app_id: int) -> int:
    """Route a batch of deliveries. Returns how many there were, or 0 if someone else is at it."""
    unrouted = select(Delivery).where(col(Delivery.routed).is_(False)).order_by(col(Delivery.id)).limit(_BATCH)
    with Session(database) as session:
        if not take(session.connection(), Lock.ROUTING, wait=False):
            return 0
        deliveries = session.exec(unrouted).all()
        for delivery in deliveries:
            event = read_event(delivery.body)
            for statement in _consequences(database.dialect.name, delivery.event, event, app_id) if event else ():
                session.connection().execute(statement)
        if deliveries:
            routed = col(Delivery.id).in_([delivery.id for delivery in deliveries])
            session.connection().execute(update(Delivery).where(routed).values(routed=True))
        session.commit()
    return len(deliveries)


def _consequences(dialect: str, name: str, event: Event, app_id: int) -> Iterator[Executable]:
    if event.repository is None or event.installation is None or event.check_run_app == app_id:
        return
    # Payloads can be old, so they introduce a repository but never rename one. The sweep does that.
    known = {"installation": event.installation, "full_name": event.full_name, "default_branch": event.default_branch}
    row = {"id": event.repository, "installed": True, **known}
    yield ensure(dialect, RepositoryRow, row, col(RepositoryRow.id) == event.repository)
    here = col(QueueRow.repository) == event.repository
    if name in _ABOUT_PULL_REQUESTS and (pull := event.pull_request):
        yield hint(Topic.PULL_REQUEST, here, _BUSY, number=pull.number)
        if name == "pull_request" and event.action in ("opened", "reopened", "synchronize", "labeled"):
            labelled = event.action == "labeled"
            yield insert(SightingRow).values(
                repository=event.repository,
                number=pull.number,
                head=pull.head,
                base=pull.base,
                at=pull.updated_at,
                pushed=event.action == "synchronize",
                label=event.label.casefold() if labelled else "",
                actor=event.sender,
            )
            yield from hint_label(dialect, event.repository, pull.base, pull.number, event.label) if labelled else ()
    elif name == "push":
        yield hint(Topic.BASE, here, _BUSY, col(QueueRow.base) == event.ref.removeprefix("refs/heads/"))
    elif name in _ABOUT_RULES:
        yield hint(Topic.EVERYTHING, here, _BUSY)
    elif event.commit:
        yield hint(Topic.COMMIT, here, _BUSY, name=event.commit)


def sweep(database: Engine, app: App, installation: int) -> None:
    """Learn an installation's repositories, and have their queues read everything again."""
    repositories = [repository for repository in app.repositories(installation) if not repository.archived]
    dialect = database.dialect.name
    with database.begin() as connection:
        take(connection, Lock.ROUTING)
        connection.execute(update(RepositoryRow).filter_by(installation=installation).values(installed=False))
        for one in repositories:
            known = {"installation": installation, "full_name": one.full_name, "default_branch": one.default_branch}
            new = upsert(dialect)(RepositoryRow).values(id=one.id, installed=True, **known)
            connection.execute(new.on_conflict_do_update(index_elements=["id"], set_={"installed": True, **known}))
            connection.execute(ensure_queue(dialect, one.id, one.default_branch))
            # The default branch's queue finds labels on every base, and hands them on.
            queues = (col(QueueRow.repository) == one.id, or_(_BUSY, col(QueueRow.base) == one.default_branch))
            theirs = col(HintRow.queue).in_(select(QueueRow.id).where(*queues))
            unheeded = select(HintRow.id).where(theirs, HintRow.topic == Topic.EVERYTHING)
            connection.execute(delete(HintRow).where(col(HintRow.id).in_(unheeded.with_for_update(skip_locked=True))))
            connection.execute(hint(Topic.EVERYTHING, *queues))


def forget_others(database: Engine, installations: list[int]) -> None:
    """Stop serving repositories whose installation is suspended or gone. Their queues are kept as they are."""
    with database.begin() as connection:
        take(connection, Lock.ROUTING)
        others = col(RepositoryRow.installation).not_in(installations)
        connection.execute(update(RepositoryRow).where(others).values(installed=False))
