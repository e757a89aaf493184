"""An entry's attempts to land, oldest first."""

from sqlmodel import col, select

from mergebot.engine.context import Context
from mergebot.store.tables import EntryRow, LandingRow


def attempts(context: Context, entry: EntryRow) -> list[LandingRow]:
    return context.journal.all(select(LandingRow).where(LandingRow.entry == entry.id).order_by(col(LandingRow.at)))
