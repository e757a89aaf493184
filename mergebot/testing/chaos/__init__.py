"""A seeded simulation: the real engine against the sandbox, on a virtual clock, under faults and crashes.

An `episode` is a few pull requests, their people and their CI. The `judge` reads the sandbox's ledger, and looks at
the bot's own records only to see whether they are honest.
"""
