"""The database, which is the truth: its `tables`, its `migrations`, and every query, by what it is for.

A queue's writer holds a lease, and reads and writes through its `journal`. So a function that takes a `Journal` is for
that writer, and one that returns a `Write` changes nothing until the journal saves it. Anyone else may read, and may
add a hint (`queues`) or an order (`orders`).
"""

from mergebot.store.database import Database, DatabaseFailure, StoreError, open_database
from mergebot.store.journal import Journal, LeaseLost, Write, lease

__all__ = ["Database", "DatabaseFailure", "Journal", "LeaseLost", "StoreError", "Write", "lease", "open_database"]
