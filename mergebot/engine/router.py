"""From stored webhooks to hints for the queues that they concern.

One transaction at a time does this, under the routing lock. That keeps deliveries in order, and leaves routers and
sweeps nothing to deadlock over. None of them waits for a row that a pass may have locked.
"""

import logging
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple, cast

from sqlalchemy import Connection, Engine, insert
from sqlmodel import Session, col, select, update

from mergebot.engine import sweeps
from mergebot.github import Event, read_event
from mergebot.github.wire import PullRequest
from mergebot.planning import orders
from mergebot.planning.orders import UNREAD, Order, Source, may_hold_a_command, read_command
from mergebot.store.control import row_for
from mergebot.store.lookup import latest_entry
from mergebot.store.postgres import Lock, take
from mergebot.store.queues import ensure, ensure_queue
from mergebot.store.tables import EntryRow, HintRow, OrderRow, QueueRow, RepositoryRow, SightingRow, Topic
from webhooks import Delivery

log = logging.getLogger("mergebot.deliveries")

BATCH = 500
_BUNCH = 3.0
_ABOUT_PULL_REQUESTS = frozenset({"pull_request", "pull_request_review", "pull_request_review_thread"})
_ABOUT_RULES = frozenset({"branch_protection_rule", "repository_ruleset", "repository"})
_ABOUT_INSTALLATIONS = frozenset({"installation", "installation_repositories", "installation_target", "repository"})


def route(database: Engine, app_id: int, now: float, allows: Callable[[str], bool] = lambda _: True) -> int:
    """Route a batch of deliveries. Returns how many there were, or 0 if someone else is at it."""
    unrouted = select(Delivery).where(col(Delivery.routed).is_(False))
    with database.begin() as connection:
        if not take(connection, Lock.ROUTING, wait=False):
            return 0
        news, orders, routed = _News(), [], []
        for delivery in connection.execute(unrouted.order_by(col(Delivery.id)).limit(BATCH)):  # one body at a time
            routed.append(delivery.id)
            event = read_event(delivery.body)
            allowed = event is not None and (not event.full_name or allows(event.full_name.partition("/")[0]))
            _log(delivery.guid, delivery.event, event if allowed else None)
            if event and allowed and event.check_run_app != app_id:
                news.add(delivery.event, event, min(delivery.received_at, now))  # the ingress's clock may be ahead
            if event and allowed and delivery.event in ("issue_comment", "check_run"):
                orders.append((delivery.event, event, min(delivery.received_at, now)))
        if routed:
            news.store(connection, now)
            for name, event, at in orders:
                take_order(connection, name, event, app_id, at)
            connection.execute(update(Delivery).where(col(Delivery.id).in_(routed)).values(routed=True))
    return len(routed)


def _log(guid: str, name: str, event: Event | None) -> None:
    fields: dict[str, object] = {"delivery": guid, "event": name}
    if event:
        number = event.pull_request.number if event.pull_request else None
        fields |= {"action": event.action, "repository": event.full_name, "number": number}
    log.info("delivery %s %s", guid, "routed" if event else "ignored", extra=fields)


class _Hint(NamedTuple):
    repository: int
    topic: Topic
    number: int = 0
    name: str = ""
    base: str | None = None  # None for every base
    due_at: float = 0.0


class _News:
    """What a batch of events comes to. A burst says the same things many times, and each is stored once."""

    def __init__(self) -> None:
        self._repositories: dict[int, dict[str, object]] = {}
        self._hints: dict[_Hint, None] = {}
        self._sightings: list[dict[str, object]] = []
        self._heard: set[int] = set()
        self._altered: set[int] = set()

    def add(self, name: str, event: Event, at: float) -> None:
        repository = event.repository
        if event.installation is not None and name in _ABOUT_INSTALLATIONS:
            self._altered.add(event.installation)
        if repository is None or event.installation is None:
            return
        self._heard.add(event.installation)
        self._repositories[repository] = {
            "id": repository,
            "installed": True,
            "installation": event.installation,
            "full_name": event.full_name,
            "default_branch": event.default_branch,
        }
        if name in _ABOUT_PULL_REQUESTS and (pull := event.pull_request):
            self._hints[_Hint(repository, Topic.PULL_REQUEST, pull.number)] = None
            if name == "pull_request" and event.action in ("opened", "reopened", "synchronize", "labeled"):
                self._add_sighting(repository, event, pull)
        elif name == "issue_comment" and read_command(event.comment):
            self._hints[_Hint(repository, Topic.PULL_REQUEST, event.issue)] = None
        elif name == "push":
            self._hints[_Hint(repository, Topic.BASE, base=event.ref.removeprefix("refs/heads/"))] = None
        elif name in _ABOUT_RULES:
            self._hints[_Hint(repository, Topic.EVERYTHING)] = None
        elif event.commit and event.tells_a_result:
            # Jobs tend to pass in bunches, and the end of their run is told at once. One read can serve them all.
            due_at = at // _BUNCH * _BUNCH + 2 * _BUNCH if event.is_a_passing_job else 0.0
            self._hints[_Hint(repository, Topic.COMMIT, name=event.commit, due_at=due_at)] = None
        elif event.workflow_run_commit and event.action == "requested":
            self._hints[_Hint(repository, Topic.NEW_RUN, name=event.workflow_run_commit)] = None

    def _add_sighting(self, repository: int, event: Event, pull: PullRequest) -> None:
        label = event.label.casefold() if event.action == "labeled" else ""
        seen = {"number": pull.number, "head": pull.head, "base": pull.base, "at": pull.updated_at}
        how = {"pushed": event.action == "synchronize", "label": label, "actor": event.sender}
        self._sightings.append({"repository": repository, **seen, **how})
        if label:
            self._hints[_Hint(repository, Topic.LABEL, pull.number, label, pull.base)] = None

    def _contradicted(self, connection: Connection) -> set[int]:
        """The installations of repositories that are not stored as their payloads describe them."""
        stored = select(RepositoryRow).where(col(RepositoryRow.id).in_(self._repositories))
        rows = connection.execute(stored)
        stale = [row for row in rows if not self._repositories[row.id].items() <= row._asdict().items()]
        told = {cast(int, self._repositories[row.id]["installation"]) for row in stale}  # another, after a transfer
        return told | {row.installation for row in stale}

    def store(self, connection: Connection, now: float) -> None:
        dialect = connection.dialect.name
        sweeps.note_webhooks(connection, self._heard, self._altered | self._contradicted(connection), now)
        # Payloads can be old, so they introduce a repository but never rename one. The sweep does that.
        for repository, row in self._repositories.items():
            connection.execute(ensure(dialect, RepositoryRow, row, col(RepositoryRow.id) == repository))
        for repository, base in {(one.repository, one.base or "") for one in self._hints if one.topic is Topic.LABEL}:
            connection.execute(ensure_queue(dialect, repository, base))
        queues = defaultdict(list)
        theirs = select(QueueRow.id, QueueRow.repository, QueueRow.base, QueueRow.idle)
        for queue in connection.execute(theirs.where(col(QueueRow.repository).in_(self._repositories))):
            queues[queue.repository].append(queue)
        hints = [
            {"queue": queue.id, "topic": one.topic, "number": one.number, "name": one.name, "due_at": one.due_at}
            for one in self._hints
            for queue in queues[one.repository]
            if one.base in (None, queue.base) and (one.topic is Topic.LABEL or not queue.idle)
        ]
        for table, rows in ((SightingRow, self._sightings), (HintRow, hints)):
            if rows:
                connection.execute(insert(table), rows)


# From webhooks to orders. They are stored as the delivery is routed, so once each, and the writer checks access.


def take_order(connection: Connection, name: str, event: Event, app_id: int, at: float) -> None:
    if name == "issue_comment":
        _take_comment(connection, event, at)
    elif name == "check_run" and event.check_run_app == app_id:
        _take_press(connection, event, at)


def _take_press(connection: Connection, event: Event, at: float) -> None:
    """`event` is about one of the App's own check runs, whose marker begins with its entry's key."""
    kind, parts = orders.pressed(event.action, event.button), event.check_run_marker.split("/")[:3]
    if kind is None or len(parts) < 3 or not all(part.isdecimal() and len(part) < 19 for part in parts):
        return
    labelling = select(EntryRow).filter_by(repository=event.repository, label_event=int(parts[2]))
    with Session(connection) as session:
        entry = session.exec(labelling.filter_by(head=event.check_run_commit)).first()
        queue = entry and session.get_one(QueueRow, entry.queue)
    if entry and queue:
        reason = f"From the check run of #{entry.number}" if kind.is_for_the_queue else ""
        order = Order(kind, number=entry.number, head=entry.head, reason=reason)
        row = row_for(order, queue, by=event.sender, source=Source.BUTTON, at=at, key=None)
        row.alarm_at = 0.0  # no button offers to lift that
        connection.execute(insert(OrderRow).values(row.model_dump(exclude={"id"})))
        connection.execute(insert(HintRow).values(queue=queue.id, topic=Topic.ORDER))


def _take_comment(connection: Connection, event: Event, at: float) -> None:
    """The order's key is the comment's id, so it is stored once even if it comes under another delivery's."""
    if event.action != "created" or not event.issue_is_pull:
        return
    if event.repository is None or event.installation is None or not may_hold_a_command(event.comment):
        return
    dialect, key = connection.dialect.name, f"comment/{event.repository}/{event.comment_id}"
    with Session(connection) as session:
        if session.get(RepositoryRow, event.repository) is None:
            return
        if entry := latest_entry(session, event.repository, event.issue):
            queue = session.get_one(QueueRow, entry.queue)
        else:  # the payload names no base, so the default branch's queue hands it on
            connection.execute(ensure_queue(dialect, event.repository, event.default_branch))
            default = select(QueueRow).filter_by(repository=event.repository, base=event.default_branch)
            queue = session.exec(default).one()
    row = OrderRow(
        queue=queue.id,
        kind=UNREAD,
        number=event.issue,
        alarm_at=queue.alarm_at,
        key=key,
        at=at,
        actor=event.sender,
        source=Source.COMMENT,
    )
    connection.execute(ensure(dialect, OrderRow, row.model_dump(exclude={"id"}), col(OrderRow.key) == key))
    connection.execute(insert(HintRow).values(queue=queue.id, topic=Topic.ORDER))
