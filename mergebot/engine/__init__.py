"""Read a snapshot, decide in a pure function, record the decision, then act.

`router` and `sweeps` turn webhooks and time into hints. The `runtime` then calls `Bot.run`, which takes a queue's lease
and makes one pass. Read `queue_pass` first. It takes a pull request through these modules:

    admission (and the gate)  ->  scheduling  ->  builds  ->  results  ->  landings  ->  outcomes  ->  reports

Each gathers facts, asks `planning` what to do, and does it. `orders` carries out people's commands on the way.

A pass starts from the database and from GitHub, never from memory, so recovery is just the next pass.
Every write to GitHub is an effect, and goes through `effects.perform`.
"""

from mergebot.engine.bot import Bot

__all__ = ["Bot"]
