"""Which builds to start and stop, and which changes to land or eject next.

Take a large change L, whose slowest job has twenty minutes to go, and a newcomer S that shares one five-minute
job with it.

- `line` tests each change on top of those ahead that it overlaps, so S would wait for L.
- `precedence` would keep S behind L, whatever else is gained, if S depended on it.
- `forecast` says when each would land, and what a runner's time is worth just now.
- `ordering` moves S ahead. L runs the shared job again, and is done with it long before its slowest.
- `batching` lets a change that is still waiting for runners ride with one behind it.
- `admission` hands the free runners to the jobs that can least afford to wait.
- `suspicion` weighs each failure. If S's job fails once, S is set aside while it is retried, and L goes on without it.
- `inquiries` tells several suspects apart, by running the failed job on each alone.
- `trials` ejects a suspect only if the job does not fail on the base too, and `budget` bounds the retries.

Every choice minimises one thing: the expected total wait, with runner time priced in.
"""

from mergebot.planning.scheduler.places import Place, Standing
from mergebot.planning.scheduler.planner import make_schedule
from mergebot.planning.scheduler.steps import (
    BUDGET_SECONDS,
    Eject,
    Land,
    Policy,
    Preview,
    RetireBuild,
    Retry,
    Schedule,
    Snapshot,
    StartBuild,
    Trouble,
)

__all__ = [
    "BUDGET_SECONDS",
    "Eject",
    "Land",
    "Place",
    "Policy",
    "Preview",
    "RetireBuild",
    "Retry",
    "Schedule",
    "Snapshot",
    "Standing",
    "StartBuild",
    "Trouble",
    "make_schedule",
]
