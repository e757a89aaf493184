"""Repositories: finding them by the names that people give, and keeping them as the sweep finds them."""

from collections.abc import Collection, Iterator, Sequence, Set
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

from sqlalchemy import Connection, Engine, Select, Update, bindparam
from sqlalchemy.orm import aliased
from sqlmodel import Session, and_, col, delete, exists, func, or_, select, update

from mergebot.planning import sweeping
from mergebot.planning.facts import Repository
from mergebot.planning.lifecycles import EntryState
from mergebot.store import chores
from mergebot.store.postgres import Lock, take
from mergebot.store.queues import ensure_queue, hint, upsert
from mergebot.store.tables import Absence, EntryRow, HintRow, QueueRow, RepositoryRow, Topic

T = TypeVar("T")

BATCH = 100  # repositories in one transaction, so that a huge installation holds up neither routing nor the ingress
_HEARD, _ALTERED, _LISTED = "webhook from {}", "change to {}", "listing of {}"
_ITS_OWN = col(RepositoryRow.installation) == bindparam("installation")
_SERVED = select(RepositoryRow.id).where(_ITS_OWN, col(RepositoryRow.installed))
_ABSENCES = select(RepositoryRow.id, RepositoryRow.absence).where(_ITS_OWN)
_GONE = select(RepositoryRow.id).where(
    ~col(RepositoryRow.installed), col(RepositoryRow.absent_since) <= bindparam("at")
)
_IS_DEFAULT = and_(col(RepositoryRow.id) == QueueRow.repository, col(RepositoryRow.default_branch) == QueueRow.base)
_WITH_A_QUEUE = _SERVED.add_columns(col(RepositoryRow.full_name), col(RepositoryRow.default_branch)).where(
    exists().where(_IS_DEFAULT)
)
_LENGTHS = (
    select(EntryRow.queue, func.count())
    .where(col(EntryRow.state).in_([EntryState.WAITING, EntryState.QUEUED]), col(EntryRow.queue).in_(bindparam("ids")))
    .group_by(col(EntryRow.queue))
)
_UNHEEDED = (
    select(HintRow.id)
    .where(col(HintRow.queue).in_(bindparam("ids")), col(HintRow.topic).in_([Topic.EVERYTHING, Topic.OTHER_BASES]))
    .with_for_update(skip_locked=True)
)
_DROP_UNHEEDED = delete(HintRow).where(col(HintRow.id).in_(_UNHEEDED))
_HINT_EVERYTHING = hint(Topic.EVERYTHING, col(QueueRow.id).in_(bindparam("ids")))
_HINT_OTHER_BASES = hint(Topic.OTHER_BASES, col(QueueRow.id).in_(bindparam("ids")), exists().where(_IS_DEFAULT))


class NotFound(Exception):
    """Its message says what is not known here."""


def never_labelled(number: int) -> NotFound:
    return NotFound(f"#{number} is not known to the queue; it has to be labelled first")


def bearer_of(session: Session, name: str) -> RepositoryRow | None:
    """A name can outlive an installation, and pass to another repository."""
    named = select(RepositoryRow).where(func.lower(RepositoryRow.full_name) == name.lower())
    return session.exec(named.order_by(col(RepositoryRow.installed).desc(), col(RepositoryRow.id).desc())).first()


def queues_of(session: Session, repository: str) -> list[QueueRow]:
    named = bearer_of(session, repository)
    queues = list(session.exec(select(QueueRow).where(QueueRow.repository == named.id))) if named else []
    if not queues:
        raise NotFound(f"no repository named {repository} is known here")
    return queues


def latest_entry(session: Session, repository: int, number: int) -> EntryRow | None:
    entries = select(EntryRow).filter_by(repository=repository, number=number)
    return session.exec(entries.order_by(col(EntryRow.id).desc()).limit(1)).first()


def doubt(database: Engine, installation: int, now: float) -> None:
    """Have the next sweep list its repositories."""
    with database.begin() as connection:
        chores.mark(connection, _ALTERED.format(installation), now)


def note_webhooks(connection: Connection, heard: Collection[int], altered: Collection[int], now: float) -> None:
    """Which installations have been heard from, and which told of a change to their repositories."""
    for installation in heard:
        chores.mark(connection, _HEARD.format(installation), now)
    for installation in altered:
        chores.mark(connection, _ALTERED.format(installation), now)


def forget_others(database: Engine, installations: list[int], now: float) -> None:
    """Stop serving repositories whose installation is suspended or gone. Their queues are kept as they are."""
    with _routing(database) as connection:
        others = (col(RepositoryRow.installed), col(RepositoryRow.installation).not_in(installations))
        connection.execute(_absent(Absence.UNINSTALLED, now).where(*others))


def last_heard_altered_and_listed(database: Engine, installation: int) -> list[float]:
    with database.connect() as connection:
        return [chores.marked(connection, name.format(installation)) for name in (_HEARD, _ALTERED, _LISTED)]


def absent_since(database: Engine, at: float) -> Sequence[int]:
    with database.connect() as connection:
        return connection.scalars(_GONE, {"at": at}).all()


def served(database: Engine, installation: int) -> Sequence[int]:
    with database.connect() as connection:
        return connection.scalars(_SERVED, {"installation": installation}).all()


def store_listing(database: Engine, installation: int, listed: Sequence[Repository], now: float) -> float:
    """Write only what is news. Returns when the installation's last webhook came."""
    _note_absences(database, installation, listed, now)
    listed = [one for one in listed if not one.archived]
    with database.connect() as connection:
        known = {tuple(one) for one in connection.execute(_WITH_A_QUEUE, {"installation": installation})}
    for batch in _batches([one for one in listed if (one.id, one.full_name, one.default_branch) not in known]):
        with _routing(database) as connection:
            for one in batch:
                _store(connection, installation, one)
    with _routing(database) as connection:
        chores.mark(connection, _LISTED.format(installation), now)
        return chores.marked(connection, _HEARD.format(installation))


def _note_absences(database: Engine, installation: int, listed: Sequence[Repository], now: float) -> None:
    with database.connect() as connection:
        stored = {row.id: row.absence for row in connection.execute(_ABSENCES, {"installation": installation})}
    present, archived = {one.id for one in listed}, {one.id for one in listed if one.archived}
    were_archived = {repository for repository, absence in stored.items() if absence == Absence.ARCHIVED}
    news = {
        Absence.ARCHIVED: (archived & stored.keys()) - were_archived,
        Absence.UNLISTED: set(served(database, installation)) - present,
    }
    for absence, repositories in news.items():
        for batch in _batches(list(repositories)):
            with _routing(database) as connection:
                change = _absent(absence, now).filter_by(installation=installation)
                connection.execute(change.where(col(RepositoryRow.id).in_(batch)))
    for batch in _batches(list(were_archived & (present - archived))):
        with _routing(database) as connection:
            connection.execute(hint(Topic.UNARCHIVED, col(QueueRow.repository).in_(batch), ~col(QueueRow.idle)))


def _absent(absence: Absence, now: float) -> Update:
    return update(RepositoryRow).values(installed=False, absence=absence, absent_since=now)


def _store(connection: Connection, installation: int, repository: Repository) -> None:
    dialect = connection.dialect.name
    names = {"full_name": repository.full_name, "default_branch": repository.default_branch}
    values = {"installation": installation, "installed": True, "absence": "", **names}
    new = upsert(dialect)(RepositoryRow).values(id=repository.id, **values)
    connection.execute(new.on_conflict_do_update(index_elements=["id"], set_=values))
    connection.execute(ensure_queue(dialect, repository.id, repository.default_branch))


@cache
def _swept() -> Select[Any]:
    """The default branch's queue finds its label on every base, and hands it on. So the others may rest when idle.

    But one with another label has to look for itself, and one that is paused has to notice if it is renamed.
    """
    default = aliased(QueueRow)
    shares_its_label = exists().where(
        col(default.repository) == RepositoryRow.id,
        col(default.base) == RepositoryRow.default_branch,
        col(default.label) == QueueRow.label,
        col(default.ready_label) == QueueRow.ready_label,
    )
    apart = or_(~shares_its_label, col(QueueRow.alarm) != "", col(QueueRow.paused_by) != "")
    is_default = col(RepositoryRow.default_branch) == QueueRow.base
    columns = (QueueRow.id, QueueRow.base, QueueRow.label, QueueRow.ready_label, QueueRow.tip, QueueRow.idle)
    return (
        Select[Any](*map(col, columns), col(QueueRow.not_before), col(RepositoryRow.full_name))
        .join(RepositoryRow, col(RepositoryRow.id) == QueueRow.repository)
        .where(_ITS_OWN, col(RepositoryRow.installed))
        .where(or_(col(QueueRow.idle).is_(False), is_default, and_(col(QueueRow.tip) != "", apart)))
    )


def to_be_swept(database: Engine, installation: int) -> list[sweeping.Queue]:
    with database.connect() as connection:
        rows = connection.execute(_swept(), {"installation": installation}).all()
        busy = [row.id for row in rows if not row.idle]
        entries = {
            queue: count for ids in _batches(busy) for queue, count in connection.execute(_LENGTHS, {"ids": ids})
        }
    return [
        sweeping.Queue(
            row.id,
            row.full_name,
            row.base,
            tuple(filter(None, (row.label, row.ready_label))),
            row.tip,
            row.idle,
            entries.get(row.id, 0),
            read_at=row.not_before,
        )
        for row in rows
    ]


def hint_everything(database: Engine, queues: Sequence[int], unheard: Set[int]) -> None:
    """Have them read everything again. Those that are `unheard` look for labels on their repositories' other bases."""
    for batch in _batches(queues):
        with _routing(database) as connection:
            connection.execute(_DROP_UNHEEDED, {"ids": batch})
            connection.execute(_HINT_EVERYTHING, {"ids": batch})
            if others := unheard & set(batch):
                connection.execute(_HINT_OTHER_BASES, {"ids": list(others)})


@contextmanager
def _routing(database: Engine) -> Iterator[Connection]:
    with database.begin() as connection:
        take(connection, Lock.ROUTING)
        yield connection


def _batches(items: Sequence[T]) -> Iterator[Sequence[T]]:
    return (items[start : start + BATCH] for start in range(0, len(items), BATCH))
