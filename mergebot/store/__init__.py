"""The database, which is the truth: its tables, its migrations, and the leases that give each queue one writer."""

from mergebot.store.database import StoreError, open_database
from mergebot.store.journal import Journal, LeaseLost, lease

__all__ = ["Journal", "LeaseLost", "StoreError", "lease", "open_database"]
