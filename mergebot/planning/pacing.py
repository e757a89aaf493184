"""How fast a queue may read, report and push.

Landings need their share of an hour's 5,000 requests and 500 writes, so the back of a long queue is rationed. Many
short queues can spend as much, so near the limit on writes every report waits.

GitHub also advises about six pushes a minute for one repository. Each push puts it in debt for its share of a minute,
and `paid_at` is when that debt runs out. A burst may run five minutes ahead.
"""

from collections.abc import Sequence, Set

FRONT = 50
"""Changes at the front of a queue, which are served first. The reads and check runs of the rest are rationed."""
READS_A_PASS = 50
"""Pull requests read in one pass. The front, and those with a priority or hotfix label, come first. The rest wait for
the next pass, and join no new build while a webhook about them is unread."""
READS_A_PUSH = 10
"""Pull requests that wait for a review or a check, and are read again after a push to the base. Sweeps read the
rest."""
RESERVE = 0.2
"""Share of the hour's requests that is kept for the front of each queue. The back waits until the quota is renewed."""
REST = 60.0  # before the back is tried again
SECONDS_A_REPORT = 9.0  # 400 an hour
"""Time between check runs for changes behind the front, on average, in one installation. The rest wait, and a first
check run goes before an edit. `mergebot status` and the dashboard do not wait."""
WRITES_AN_HOUR = 400
"""Writes by one installation in an hour. Check runs behind the front then wait, since GitHub stops everything at 500.
From half as many, so do the labels of new repositories."""
REPORTS_AT_ONCE = 25
"""Check runs behind the front that are written at once. The rest wait, except that as many more as the front holds may
tell of an ejection or a withdrawal."""
_ACTIVE_A_MINUTE = 60
"""Writes by one installation in a minute. Check runs of queued and waiting changes, even at the front, then wait for a
sweep, since GitHub stops everything at 80. This and the next three scale with `MERGEBOT_WRITES_PER_HOUR`."""
_ACTIVE_AN_HOUR = 420
"""Writes by one installation in an hour, for those check runs. They then wait likewise."""
_ENDED_A_MINUTE = 70
"""Writes in a minute, for reports of landings, ejections and withdrawals. They then wait, but no landing does."""
_ENDED_AN_HOUR = 450
"""Writes in an hour, for those reports. They then wait likewise."""
_WRITES_ALLOWED = 500
_TOP_UP = 5
_PLENTY = 0.98
"""Share of the hour's GraphQL queries that must be left for each sweep to ask afresh. With less, a sweep reuses its
last answer about a pull request, unless the head, the reviews or the rules have changed."""
_REUSED = 10 * 60.0
"""Time for which a sweep reuses such an answer. Then it asks again. A webhook or a landing always asks afresh."""
_REUSED_WHEN_SHORT = 60 * 60.0
"""Time for which it does so once only the front's share of the queries is left. Then it asks again."""
PUSHES_PER_MINUTE = 6.0
"""Pushes to one repository in a minute, on average, unless `MERGEBOT_PUSHES_PER_MINUTE` is set. The bot first puts off
deleting old builds' branches, and then starting builds. A landing never waits, but its push counts."""
REFS_PER_PUSH = 5  # a ruleset may cap the refs in one push, and GitHub suggests this cap
"""Builds that one push starts. More take another push."""
_BURST_SECONDS = 5 * 60.0
"""Time by which pushes may run ahead of their pace. Then new builds wait."""
_MOST_OWED = _BURST_SECONDS + 60  # landings never wait, and a run of them must not stop builds for long
LEAST_PATIENCE = 0.1
"""Time for which a pass waits for git before it moves to a spare thread. Another queue may then have its own."""
_MOST_PATIENCE = 2.0
"""Time for which it waits for the API, at most. It moves sooner if the wait is five times the usual."""


def reads(wanted: Sequence[int], pressing: Set[int], *, queued: int, thrifty: bool) -> list[int]:
    """The pull requests to read in this pass. With few requests left, only enough to keep the front supplied."""
    first = [number for number in wanted if number in pressing]
    others = [number for number in wanted if number not in pressing]
    room = max(0, min(FRONT - queued, _TOP_UP)) if thrifty else len(others)
    return [*first, *others[:room]][:READS_A_PASS]


def patience(usual_wait: float) -> float:
    """GitHub limits how much an App asks at once, so a pass that gets ordinary answers must keep its thread."""
    return min(max(5 * usual_wait, LEAST_PATIENCE), _MOST_PATIENCE)


def answer_lifetime(queries_left: float) -> float:
    """How long a sweep makes do with GraphQL's last answer, given the share of the hour's queries that is left."""
    if queries_left > _PLENTY:
        return 0.0
    return _REUSED if queries_left > RESERVE else _REUSED_WHEN_SHORT


def reports_allowed(paid_at: float, now: float, *, urgent: bool = False) -> int:
    """Each report puts the installation in debt for some seconds, and `paid_at` is when that runs out."""
    credit = REPORTS_AT_ONCE + (FRONT if urgent else 0)
    return max(0, int(credit - max(0.0, paid_at - now) / SECONDS_A_REPORT))


def writes_to_spare(in_the_last_hour: int, *, urgent: bool = False) -> int:
    return max(0, WRITES_AN_HOUR + (FRONT if urgent else 0) - in_the_last_hour)


def leaves_room_to_land(in_the_last_minute: int, in_the_last_hour: int, *, ended: bool, per_hour: int) -> bool:
    """Whether one more entry may be reported on, after so many writes, where GitHub allows `per_hour`."""
    a_minute, an_hour = (_ENDED_A_MINUTE, _ENDED_AN_HOUR) if ended else (_ACTIVE_A_MINUTE, _ACTIVE_AN_HOUR)
    scale = per_hour / _WRITES_ALLOWED
    return in_the_last_minute < a_minute * scale and in_the_last_hour < an_hour * scale


def after_reports(paid_at: float, count: int, now: float) -> float:
    return max(paid_at, now) + count * SECONDS_A_REPORT


def after_pushes(paid_at: float, count: int, *, now: float, per_minute: float = PUSHES_PER_MINUTE) -> float:
    return min(max(paid_at, now) + count * 60 / per_minute, now + _MOST_OWED)


def builds_may_start_at(paid_at: float) -> float:
    """Builds that have to wait gather into fewer pushes."""
    return paid_at - _BURST_SECONDS


def refs_may_go_at(paid_at: float, count: int) -> float:
    """Old refs are the first to wait, until there are enough to fill a push."""
    return 0.0 if count >= REFS_PER_PUSH else paid_at - _BURST_SECONDS / 2
