"""Read a snapshot, decide in a pure function, record the decision, then act.

`router` turns stored webhooks into hints. `Bot.run` takes a queue's lease and makes one pass (`queue_pass`).
A pass starts from the database and from GitHub, never from memory, so recovery is just the next pass.
Every write to GitHub is an effect, and goes through `effects.perform`.
"""

from mergebot.engine.bot import Bot

__all__ = ["Bot"]
