"""Pruning: what may be forgotten, and when.

Three things are never deleted. An entry is what keeps a leftover label from becoming a new request. A landing
holds its certificate. And a build's key counts the earlier builds of its recipe: were one forgotten, its commit
would be made again, and that commit's old checks would be read as new.
"""

from collections.abc import Iterator
from typing import Any

from sqlalchemy import ColumnElement, Delete, Engine, Select, String, Update, cast, select
from sqlalchemy.orm import Mapped
from sqlmodel import Session, col, delete, exists, func, update

from mergebot.planning.lifecycles import LandingState
from mergebot.planning.model import DAY
from mergebot.store.orders import KEYS_LAST, VOUCHED_FOR
from mergebot.store.tables import (
    BuildRow,
    BuildState,
    EffectRow,
    EffectState,
    EntryRow,
    EvidenceRow,
    FlakeRow,
    LandingRow,
    OrderRow,
    OrderState,
    QueueRow,
    SightingRow,
    TranscriptRow,
)
from webhooks import Delivery

BODIES = DAY  # a webhook's body
DELIVERY_IDS = 30 * DAY  # a webhook's id. GitHub can deliver it again for 3 days, and Enterprise Server for 7
HISTORY = 90 * DAY  # transcript lines, orders, flakes and writes, and builds' results once they have expired

BATCH = 500  # rows in one transaction, so that the ingress never waits long for its turn
MOST_BATCHES = 200  # of one kind in one turn

_UNSETTLED = col(EntryRow.settled).is_(False)


def prune(database: Engine, now: float) -> None:
    before = now - HISTORY
    _prune_deliveries(database, now)
    _prune_transcripts(database, before)
    _prune_sightings(database, before)
    _prune_flakes(database, before)
    _prune_own_runs(database, before)
    _prune_orders(database, now)
    _prune_effects_of_entries(database, before)
    for build in _spent_builds(database, before):
        _empty_build(database, build, before)


def _prune_deliveries(database: Engine, now: float) -> None:
    key, at = col(Delivery.id), col(Delivery.received_at)
    routed = select(key).where(col(Delivery.routed))
    _in_batches(database, delete(Delivery), key, routed.where(at < now - DELIVERY_IDS))
    with_body = routed.where(func.length(Delivery.body) > 0, at < now - BODIES)
    _in_batches(database, update(Delivery).values(body=b""), key, with_body)


def _prune_transcripts(database: Engine, before: float) -> None:
    line, key = TranscriptRow, col(TranscriptRow.id)
    in_use = exists().where(_UNSETTLED, col(EntryRow.queue) == line.queue, col(EntryRow.number) == line.number)
    _in_batches(database, delete(line), key, select(key).where(col(line.at) < before, ~in_use))


def _prune_sightings(database: Engine, before: float) -> None:
    """Oldest first: what is left can then only vouch for less, as if webhooks had been lost."""
    seen, key = SightingRow, col(SightingRow.id)
    in_use = exists().where(
        _UNSETTLED, col(EntryRow.repository) == seen.repository, col(EntryRow.number) == seen.number
    )
    _in_batches(database, delete(seen), key, select(key).where(col(seen.at) < before, ~in_use).order_by(col(seen.at)))


def _prune_flakes(database: Engine, before: float) -> None:
    key = col(FlakeRow.id)
    _in_batches(database, delete(FlakeRow), key, select(key).where(col(FlakeRow.at) < before))


def _prune_own_runs(database: Engine, before: float) -> None:
    """They are all passes, so at worst a job is run again."""
    key, is_own = col(EvidenceRow.id), cast(EvidenceRow.own_run, String) != "{}"
    _in_batches(database, delete(EvidenceRow), key, select(key).where(col(EvidenceRow.at) < before, is_own))


def _prune_orders(database: Engine, now: float) -> None:
    key, at = col(OrderRow.id), col(OrderRow.at)
    ended = select(key).where(col(OrderRow.state) != OrderState.PENDING)
    _in_batches(database, delete(OrderRow), key, ended.where(at < now - HISTORY))
    answer = col(EffectRow.key)
    passing = answer.like("answer/%") | answer.like("notice/%") | answer.like("notify/%")
    _in_batches(database, delete(EffectRow), answer, select(answer).where(passing, *_ended(now - HISTORY)))
    keyed = ended.where(col(OrderRow.source).in_(VOUCHED_FOR), col(OrderRow.key).is_not(None), at < now - KEYS_LAST)
    _in_batches(database, update(OrderRow).values(key=None), key, keyed)


def _prune_effects_of_entries(database: Engine, before: float) -> None:
    """An effect's record is all that stops it from being sent again, so it goes only after its cause."""
    unfinished = col(LandingRow.state).in_([LandingState.OPEN, LandingState.LANDED])
    parts = [cast(part, String) + "/" for part in (EntryRow.repository, EntryRow.number, EntryRow.label_event)]
    of_a_spent_entry = exists().where(
        col(EntryRow.repository) == col(QueueRow.repository),
        col(EntryRow.number) == EffectRow.number,
        col(EffectRow.key).startswith(parts[0] + parts[1] + parts[2]),
        col(EntryRow.settled),
        col(EntryRow.ended_at) < before,
        ~exists().where(col(LandingRow.entry) == EntryRow.id, unfinished),
    )
    key = col(EffectRow.key)
    spent = select(key).join(QueueRow, col(QueueRow.id) == EffectRow.queue).where(*_ended(before), of_a_spent_entry)
    _in_batches(database, delete(EffectRow), key, spent)


def _ended(before: float) -> list[ColumnElement[bool]]:
    answered = col(EffectRow.state).in_([EffectState.DONE, EffectState.REFUSED])
    return [answered, col(EffectRow.watch_until) == 0, col(EffectRow.sent_at) < before]


def _spent_builds(database: Engine, before: float) -> Iterator[BuildRow]:
    """Gone builds whose evidence had all expired by then, and whose failures no entry is still judged by."""
    in_use = exists().where(_UNSETTLED, col(EntryRow.queue) == BuildRow.queue, col(EntryRow.first_build) <= BuildRow.id)
    gone = select(BuildRow).where(col(BuildRow.state) == BuildState.GONE, col(BuildRow.tree) != "", ~in_use)
    old, last = gone.where(col(BuildRow.created_at) < before).order_by(col(BuildRow.id)).limit(BATCH), 0
    for _ in range(MOST_BATCHES):
        with Session(database) as session:
            builds = session.scalars(old.where(col(BuildRow.id) > last)).all()
        if not builds:
            return
        last = builds[-1].id
        for build in builds:
            if _gone_at(build) + max((job["expires"] for job in (*build.jobs, *build.left_out)), default=0) < before:
                yield build


def _gone_at(build: BuildRow) -> float:
    return build.deadline or build.created_at  # the last deadline is set as it goes


def _empty_build(database: Engine, build: BuildRow, before: float) -> None:
    """Evidence goes by digest, not by build: deleting a failure alone could uncover an older pass."""
    repository = select(col(QueueRow.repository)).where(col(QueueRow.id) == build.queue).scalar_subquery()
    expired = delete(EvidenceRow).where(
        col(EvidenceRow.repository) == repository,
        col(EvidenceRow.digest).in_([*build.plan.values(), *build.left_out_digests.values()]),
        col(EvidenceRow.at) <= _gone_at(build),
    )
    its_own = select(col(EffectRow.key)).where(
        col(EffectRow.queue) == build.queue, col(EffectRow.key).startswith(f"build/{build.key}"), *_ended(before)
    )
    _in_batches(database, delete(EffectRow), col(EffectRow.key), its_own)
    emptied = update(BuildRow).filter_by(id=build.id).values(tree="", plan={}, jobs=[], results={}, troubled=False)
    emptied = emptied.values(left_out=[], left_out_digests={}, earlier=[], reruns={}, annotated={}, timed={})
    with database.begin() as connection:
        connection.execute(expired)
        connection.execute(emptied)


def _in_batches(database: Engine, change: Delete | Update, key: Mapped[Any], chosen: Select[Any]) -> None:
    """The search is kept out of the writing transaction, which on SQLite holds up every other writer."""
    with database.connect() as connection:
        keys = connection.scalars(chosen.limit(BATCH * MOST_BATCHES)).all()
    for start in range(0, len(keys), BATCH):
        with database.begin() as connection:
            connection.execute(change.where(key.in_(keys[start : start + BATCH])))
