"""The database, which is the truth: its tables, its migrations, and the leases that give each queue one writer.

A queue's writer goes through its `journal`. Anyone else may add a hint (`queues`) or an order (`control`), and read:

    views                      for the API, `status` and `explain`; its fields are public
    boards, dossier, charts    for the dashboard
    figures                    for `/metrics`
    operations                 for an operator's corrections
"""

from mergebot.store.database import StoreError, open_database
from mergebot.store.journal import Journal, LeaseLost, Write, lease

__all__ = ["Journal", "LeaseLost", "StoreError", "Write", "lease", "open_database"]
