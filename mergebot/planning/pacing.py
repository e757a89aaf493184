"""How fast a queue may read, report and push.

Landings need their share of an hour's 5,000 requests and 500 writes, so the back of a long queue is rationed. GitHub
also advises about six pushes a minute for one repository. Each push puts it in debt for its share of a minute, and
`paid_at` is when that debt runs out. A burst may run five minutes ahead.
"""

from collections.abc import Sequence, Set

FRONT = 50  # a queue no longer than this is never rationed
READS_A_PASS = 50  # pull requests; then landings and other queues have their turn
READS_A_PUSH = 10  # of those that wait for something other than the base, in case its config has changed
RESERVE = 0.2  # of the hour's requests, kept for the front
REST = 60.0  # before the back is tried again
SECONDS_A_REPORT = 9.0  # 400 an hour
WRITES_AN_HOUR = 400  # of any kind, after which reports that can wait do. GitHub stops everything at 500
REPORTS_AT_ONCE = 25  # with the front's, still under the 80 writes that a minute allows
_TOP_UP = 5
_PLENTY = 0.98  # the first hundred queries of an hour are not rationed
PUSHES_PER_MINUTE = 6.0
REFS_PER_PUSH = 5  # a ruleset may cap the refs in one push, and GitHub suggests this cap
_BURST_SECONDS = 5 * 60.0
_MOST_OWED = _BURST_SECONDS + 60  # landings never wait, and a run of them must not stop builds for long


def reads(wanted: Sequence[int], pressing: Set[int], *, queued: int, thrifty: bool) -> list[int]:
    """The pull requests to read in this pass. With few requests left, only enough to keep the front supplied."""
    first = [number for number in wanted if number in pressing]
    others = [number for number in wanted if number not in pressing]
    room = max(0, min(FRONT - queued, _TOP_UP)) if thrifty else len(others)
    return [*first, *others[:room]][:READS_A_PASS]


def answer_lifetime(queries_left: float) -> float:
    """How long a sweep makes do with GraphQL's last answer, given the share of the hour's queries that is left."""
    if queries_left > _PLENTY:
        return 0.0
    return 10 * 60.0 if queries_left > RESERVE else 60 * 60.0


def reports_allowed(paid_at: float, now: float, *, urgent: bool = False) -> int:
    """Each report puts the installation in debt for some seconds, and `paid_at` is when that runs out."""
    credit = REPORTS_AT_ONCE + (FRONT if urgent else 0)
    return max(0, int(credit - max(0.0, paid_at - now) / SECONDS_A_REPORT))


def writes_to_spare(in_the_last_hour: int, *, urgent: bool = False) -> int:
    return max(0, WRITES_AN_HOUR + (FRONT if urgent else 0) - in_the_last_hour)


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
