"""Which builds to start and stop, and which changes to land or eject next.

Take a large change L, whose slowest job has twenty minutes to go, and a newcomer S that shares one five-minute
job with it.

- `line` tests each change on top of those ahead that it overlaps, so S would wait for L.
- `runners` says when each would land, and hands the free runners to the jobs that can least afford to wait.
- `waste` holds back the changes whose builds keep being thrown away.
- `ordering` moves S ahead, unless S depends on L. L runs the shared job again, and is done with it long before its
  slowest. A change that is still waiting for runners may ride in a batch with one behind it.
- `suspicion` weighs each failure. If S's job fails once, S is set aside while it is retried, and L goes on without it.
- `trials` tells several suspects apart, and ejects one only if the job does not fail on the base too.
- `early` gives the runners that are left over to changes whose own checks are still running.
- `planner` puts these together. `steps` holds what it is told and what it answers, and `places` the words for that.

Every choice minimises one thing: the expected total wait, with runner time priced in.
"""

from mergebot.planning.scheduler.places import Place, Standing
from mergebot.planning.scheduler.planner import make_schedule
from mergebot.planning.scheduler.steps import (
    BUDGET_SECONDS,
    Early,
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
    "Early",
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
