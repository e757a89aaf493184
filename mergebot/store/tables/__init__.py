"""The tables. A change here needs a migration: a test compares the two."""

from mergebot.planning.lifecycles import EffectState
from mergebot.store.tables.builds import (
    BuildRow,
    BuildState,
    EvidenceRow,
    FlakeRow,
    RetryRow,
    VerificationRow,
)
from mergebot.store.tables.effects import EffectRow, TranscriptRow
from mergebot.store.tables.entries import EntryRow, LandingRow, SightingRow
from mergebot.store.tables.people import OrderRow, OrderState, SessionRow
from mergebot.store.tables.queues import Absence, ChoreRow, HintRow, QueueRow, RepositoryRow, Topic

__all__ = [
    "Absence",
    "BuildRow",
    "BuildState",
    "ChoreRow",
    "EffectRow",
    "EffectState",
    "EntryRow",
    "EvidenceRow",
    "FlakeRow",
    "HintRow",
    "LandingRow",
    "OrderRow",
    "OrderState",
    "QueueRow",
    "RepositoryRow",
    "RetryRow",
    "SessionRow",
    "SightingRow",
    "Topic",
    "TranscriptRow",
    "VerificationRow",
]
