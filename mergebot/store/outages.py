"""When GitHub last failed to answer, for one queue or for all. No timeout counts that time against a change."""

import json
from dataclasses import astuple

from sqlalchemy import Engine, bindparam
from sqlmodel import Session, col, select

from mergebot.planning.ci.verdicts import Outage
from mergebot.store.journal import Journal
from mergebot.store.queues import upsert
from mergebot.store.tables import ChoreRow

PREFIX = "outage of "  # then a queue, or 0 for all
_OWN_AND_COMMON = select(ChoreRow).where(col(ChoreRow.name).in_([f"{PREFIX}0", bindparam("own")]))


def note(database: Engine, now: float, until: float, *, queue: int = 0) -> None:
    name = f"{PREFIX}{queue}"
    with Session(database) as session:
        before = _read(session.get(ChoreRow, name))
    values = {"at": until, "cursor": json.dumps(astuple(before.extended(now, until)))}
    row = upsert(database.dialect.name)(ChoreRow).values(name=name, **values)
    with database.begin() as connection:
        connection.execute(row.on_conflict_do_update(index_elements=["name"], set_=values))


def latest(journal: Journal) -> Outage:
    rows = journal.all(_OWN_AND_COMMON, own=f"{PREFIX}{journal.queue.id}")
    return Outage(*map(max, zip(*(astuple(_read(row)) for row in rows), strict=True)))


def _read(row: ChoreRow | None) -> Outage:
    return Outage(*json.loads(row.cursor)) if row else Outage()
