"""What a supervisor asks: `/readyz` and `/metrics`. Anyone may ask, so no answer names a repository."""

import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cachetools import TTLCache, cached
from fastapi import APIRouter, Response
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from sqlalchemy import ColumnElement, Connection, Engine, func, select
from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.orm import Mapped
from sqlmodel import col

from mergebot.git.mirror import is_full
from mergebot.planning.lifecycles import EntryState
from mergebot.store import chores
from mergebot.store.tables import BuildRow, BuildState, EffectRow, EffectState, EntryRow, QueueRow, RepositoryRow
from webhooks import Delivery

_FRESH_SECONDS = 5  # so that asking often costs the database nothing more
_ACTIVE = (EntryState.WAITING, EntryState.QUEUED)
_ENDED = (EntryState.LANDED, EntryState.EJECTED, EntryState.WITHDRAWN)


@dataclass(frozen=True)
class Figure:
    name: str
    meaning: str
    values: dict[str, float]  # by the label's value
    label: str = ""


def _trouble(database: Engine, data_dir: Path) -> str:
    with database.connect() as connection:
        connection.execute(select(col(QueueRow.id)).limit(1))
        if chores.marked(connection, chores.APP_REFUSED):
            return "GitHub refuses the App's id or key, or this machine's clock"
    return "the data folder's disk is full" if is_full(data_dir) else ""


def _read(database: Engine, now: float) -> list[Figure]:
    """Totals over every repository. They come from the database, so every process gives the same ones."""
    held = len(chores.held_back(database, now))
    limited = _one("rate_limited_installations", "Installations that GitHub has told to wait.", held)
    with database.connect() as connection:
        return [*_work(connection, now), *_health(connection, now), limited]


def _work(db: Connection, now: float) -> list[Figure]:
    by_state = select(col(EntryRow.state), func.count()).group_by(col(EntryRow.state))
    entries = {str(state): count for state, count in db.execute(by_state)}
    waited = func.sum(col(EntryRow.ended_at) - col(EntryRow.labelled_at))
    landed = db.scalar(select(waited).where(col(EntryRow.state) == EntryState.LANDED))
    oldest = _age(db, now, col(EntryRow.queued_at), col(EntryRow.state) == EntryState.QUEUED)
    return [
        _one("repositories", "Repositories served.", _count(db, col(RepositoryRow.installed).is_(True))),
        Figure("pull_requests", "Labelled pull requests.", _among(entries, _ACTIVE), "state"),
        Figure("pull_requests_ended_total", "Pull requests that left a queue.", _among(entries, _ENDED), "outcome"),
        _one("landing_wait_seconds_total", "Time from label to landing, summed.", landed or 0),
        _one("oldest_queued_seconds", "The longest that a pull request now queued has been ready.", oldest),
        _one("open_builds", "Builds in use.", _count(db, col(BuildRow.state) == BuildState.OPEN)),
        _one("builds_total", "Builds ever made.", _count(db, col(BuildRow.id) > 0)),
    ]


def _health(db: Connection, now: float) -> list[Figure]:
    unrouted = col(Delivery.routed).is_(False)
    uncertain = _count(db, col(EffectRow.state) == EffectState.UNKNOWN, col(EffectRow.flagged).is_(True))
    served = col(QueueRow.repository).in_(select(col(RepositoryRow.id)).where(col(RepositoryRow.installed)))
    oldest = _age(db, now, col(Delivery.received_at), unrouted)
    rival = chores.marked(db, chores.ANOTHER_BOT)
    return [
        _one(
            "paused_queues",
            "Queues that are paused.",
            _count(db, served, (col(QueueRow.alarm) != "") | (col(QueueRow.paused_by) != "")),
        ),
        _one("failing_queues", "Queues whose last pass failed.", _count(db, served, col(QueueRow.failures) > 0)),
        _one("uncertain_effects", "Writes to GitHub whose outcome has stayed unknown.", uncertain),
        _one("unrouted_deliveries", "Webhooks stored and not yet read.", _count(db, unrouted)),
        _one("oldest_unrouted_seconds", "The age of the oldest webhook that is not yet read.", oldest),
        _one("last_sweep_timestamp_seconds", "When a sweep last began.", chores.marked(db, "sweep")),
        _one("another_bot_timestamp_seconds", "When another bot was last seen to use this App, or 0.", rival),
    ]


def _one(name: str, meaning: str, value: float) -> Figure:
    return Figure(name, meaning, {"": value})


def _among(counts: dict[str, int], states: Iterable[str]) -> dict[str, float]:
    return {str(state): counts.get(state, 0) for state in states}


def _count(db: Connection, *conditions: ColumnElement[bool]) -> int:
    return db.scalar(select(func.count()).where(*conditions)) or 0


def _age(db: Connection, now: float, column: Mapped[Any], condition: ColumnElement[bool]) -> float:
    return max(0.0, now - (db.scalar(select(func.min(column)).where(condition)) or now))


class _Figures(Collector):
    def __init__(self, database: Engine, clock: Callable[[], float]) -> None:
        self._database, self._clock = database, clock

    def collect(self) -> Iterator[Metric]:
        for figure in _read(self._database, self._clock()):
            kind = CounterMetricFamily if figure.name.endswith("_total") else GaugeMetricFamily
            family = kind(f"mergebot_{figure.name}", figure.meaning, labels=[figure.label] if figure.label else [])
            for label, value in figure.values.items():
                family.add_metric([label] if figure.label else [], value)
            yield family


def probes(database: Engine, clock: Callable[[], float], data_dir: Path) -> APIRouter:
    router, registry = APIRouter(), CollectorRegistry()
    registry.register(_Figures(database, clock))
    ProcessCollector(registry=registry)

    @cached(TTLCache[object, bytes](1, _FRESH_SECONDS, clock), condition=threading.Condition())
    def exposition() -> bytes:
        return generate_latest(registry)

    @router.get("/readyz")
    def readyz() -> Response:
        try:
            trouble = _trouble(database, data_dir)
        except SQLAlchemyError:
            return _no_database()
        return JSONResponse({"status": trouble or "ready"}, 503 if trouble else 200)

    @router.get("/metrics")
    def metrics() -> Response:
        try:
            return Response(exposition(), media_type=CONTENT_TYPE_LATEST)
        except SQLAlchemyError:
            return _no_database()

    return router


def _no_database() -> Response:
    return JSONResponse({"status": "the database does not answer"}, 503)
