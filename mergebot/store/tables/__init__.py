"""The tables. A change here needs a migration: a test compares the two."""

from mergebot.store.tables.builds import (
    BuildRow,
    BuildState,
    EvidenceRow,
    FlakeRow,
    RetryRow,
    VerificationRow,
)
from mergebot.store.tables.effects import EffectRow, EffectState, TranscriptRow
from mergebot.store.tables.entries import EntryRow, LandingRow, LandingState, SightingRow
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
    "LandingState",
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
