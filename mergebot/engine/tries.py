"""Taking each `/mergebot try` from its comment to its report.

A try is an order that stays under way. It has no entry, so it cannot land. Its build is hidden from the scheduler, and
runs on the runners that the queue leaves over: when the queue wants them back, it is stopped and starts again later.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import asdict, replace

from mergebot.config.policy import policy_of
from mergebot.engine import rivals
from mergebot.engine.base import Base
from mergebot.engine.builds import Builds
from mergebot.engine.context import Context
from mergebot.engine.evidence import StoredEvidence
from mergebot.engine.gate.keeper import approver_of
from mergebot.engine.pull_facts import HeadFacts, commit_time, recorded_pushes, sight
from mergebot.engine.reruns import unverified_in
from mergebot.engine.stacks import trunk_of
from mergebot.planning import admission, limits, tries
from mergebot.planning.authorisation import Sighting
from mergebot.planning.facts import PullRequest
from mergebot.planning.model import DAY, Change, Conflict, Survey
from mergebot.planning.orders import Refusal
from mergebot.planning.pacing import builds_may_start_at
from mergebot.planning.reasons import Ejection
from mergebot.planning.rule import footprint
from mergebot.planning.scheduler import StartBuild
from mergebot.planning.scheduler.steps import Budget
from mergebot.planning.text import abbreviated, code, time_of_day
from mergebot.store import Write
from mergebot.store.builds import charge_retry, recent_retries
from mergebot.store.evidence import failures_of
from mergebot.store.tables import BuildRow, BuildState, OrderRow, OrderState

_WAITS_FOR_RUNNERS = DAY
"""Time for which a try waits for spare runners. Then it is given up."""


class Tries:
    def __init__(self, context: Context, builds: Builds, orders: Sequence[OrderRow]) -> None:
        self._context, self._journal, self._builds, self._orders = context, context.journal, builds, orders

    @property
    def under_way(self) -> list[OrderRow]:
        return [order for order in self._orders if order.state == OrderState.UNDER_WAY]

    def begin(self, order: OrderRow) -> None:
        """Tie an order to the head that its giver saw, or raise `Refusal`."""
        pull = self._context.repo.pull(order.number or 0)
        if pull is None or not pull.open:
            raise Refusal("It is not open.")
        if too_large := limits.refusal_at_the_door(files=pull.changed_files):
            raise Refusal(too_large.text)
        if not pull.head.startswith(order.reason.lower()):
            raise Refusal(
                f"`try` takes nothing but the start of the latest commit's id, which is {abbreviated(pull.head)}."
            )
        if not self._was_seen(pull, order.at):
            raise Refusal(f"Commit {abbreviated(pull.head)} may be newer than that comment. To try it, comment again.")
        if any((other.number, other.head) == (pull.number, pull.head) for other in self.under_way):
            raise Refusal(f"Commit {abbreviated(pull.head)} is being tried already, and the result will follow.")
        order.head, order.state, order.owes_answer = pull.head, OrderState.UNDER_WAY, False
        text = f"{pull.head}, by {order.actor}"
        self._journal.save(order, self._journal.line("try", text, order.number, f"order/{order.id}"))

    def advance(self, base: Base, reread: Collection[int] | None) -> None:
        """After the queue has started all that it wants. `reread` is the pull requests with news, or None for all."""
        if not self.under_way:
            return
        for order in self.under_way:
            with self._context.isolated(f"order {order.id}"):
                self._check(order, base, reread is None or order.number in reread)
        queued = [build.as_builds()[-1] for build in self._builds.open]
        room = tries.Room(queued, self._context.queue.learned, base.config.runners, self._context.clock())
        for order in self.under_way:
            if (build := self._build_of(order)) and not room.take(build.pending):
                self._builds.retire(build.id, "the queue needs its runners")
        for order in [order for order in self.under_way if not self._build_of(order)]:
            with self._context.isolated(f"order {order.id}"):
                self._start(order, base, room)

    def abandon(self) -> None:
        for order in self.under_way:
            self._stop(order, "Its base branch is gone.")

    def _was_seen(self, pull: PullRequest, at: float) -> bool:
        context = self._context
        sightings = [Sighting(one.head, one.at, one.pushed) for one in sight(context, pull)]
        committed_at = commit_time(context, pull.head)
        sightings += recorded_pushes(context, pull) if committed_at > at else []
        return tries.was_seen(pull, sightings, committed_at=committed_at, at=at)

    def _build_of(self, order: OrderRow) -> BuildRow | None:
        return next(
            (one for one in self._builds.rows if (one.key, one.state) == (order.build, BuildState.TRYING)), None
        )

    def _check(self, order: OrderRow, base: Base, reread: bool) -> None:
        """End it if it has a result or has lost its point. A build that a crash left unpushed is pushed."""
        build = self._build_of(order)
        if build and build.started_at is None:
            if build.parent != base.tip:  # it could no longer be judged by the base that it is built on
                self._builds.retire(build.id, "the base moved before it was pushed")
            elif self._may_build(order, base):
                self._push(build, base)
        elif build and not build.pending:
            self._report(order, build)
        elif reread:
            self._pull_of(order)

    def _pull_of(self, order: OrderRow) -> PullRequest | None:
        """Ends the try unless the pull request is still as it was."""
        pull = self._context.repo.pull(order.number or 0)
        if pull is None or not pull.open:
            self._stop(order, "It is no longer open.", silent=True)
        elif pull.head != order.head:
            self._stop(order, "New commits were pushed. To try those, comment again.")
        elif trunk_of(self._context, pull) != self._context.queue.base:
            self._stop(order, "The base branch changed.")
        return pull if order.state == OrderState.UNDER_WAY else None

    def _may_build(self, order: OrderRow, base: Base) -> bool:
        """Asked just before each push. Ends the try if not."""
        context, pull = self._context, self._pull_of(order)
        if pull is None:
            return False
        gated = context.mirror.fetch_commits([order.head]) or base.gated(order.head)
        if not (context.lists(order.actor) or context.repo.can_write(order.actor)):
            self._stop(order, f"{code(order.actor)} may no longer ask for it.")
        elif context.lists(order.actor) and (gated or pull.from_fork):
            self._stop(order, "A bot may not try a fork, or a change to the setup of CI. A person has to ask.")
        elif gated and pull.from_fork and not approver_of(context, pull):
            self._stop(order, tries.FORK_NEEDS_APPROVAL)
        return order.state == OrderState.UNDER_WAY

    def _start(self, order: OrderRow, base: Base, room: tries.Room) -> None:
        context, now = self._context, self._context.clock()
        change = Change(order.number or 0, order.head)
        tree = self._tree(change, base)
        if isinstance(tree, str):
            self._stop(order, tree)
            return
        needs, policy = self._needs(tree, base), policy_of(base.config, batch=1)
        budget = Budget(recent_retries(context.journal), tries.share_of(policy), now)
        running = {build.plan[job] for build in self._builds.running for job in build.pending}
        if not needs.jobs:
            self._end(order, tries.report(order.head, context.queue.base, base.tip, needs.known))
        elif now > order.at + _WAITS_FOR_RUNNERS:
            self._stop(order, "For a whole day, the queue had no runners to spare or stood still.")
        elif not running.isdisjoint(needs.jobs.values()):
            return  # another build's result will do
        elif not budget.allows(tries.account_of(order.actor)):
            self._stop(
                order,
                f"This hour's tries are spent. Ask again after {time_of_day(budget.refills_at)}.",
            )
        elif (at := builds_may_start_at(context.pushes_paid_at)) > now:
            context.wake(at)
        elif room.take(list(needs.jobs)) and self._may_build(order, base):
            build = self._builds.make(StartBuild((change,), needs.jobs), base, tree, base.tip)
            build.state, order.build, order.unbuilt = BuildState.TRYING, build.key, [*map(asdict, needs.known)]
            self._builds.record(build, order, *charge_retry(context.journal, tries.account_of(order.actor)))
            self._push(build, base)

    def _tree(self, change: Change, base: Base) -> Survey | str:
        """What it makes of the base, or why that cannot be built."""
        facts = HeadFacts(self._context, base, change)
        if blocked := (facts.fetched and admission.of_git(facts)) or admission.of_its_base(None, facts):
            return blocked.text
        tree = base.preview((change,))
        if not isinstance(tree, Conflict):
            return tree
        return rivals.of_a_conflict(self._context, base, change, Ejection.CONFLICTS(paths=tree.paths)).text

    def _needs(self, tree: Survey, base: Base) -> tries.Needs:
        context, wanted = self._context, footprint(base.survey(), tree)
        evidence, now = StoredEvidence(context, base.quarantine), context.clock()
        evidence.load(wanted.values())
        failed = [digest for digest in wanted.values() if (found := evidence.get(digest)) and not found.passed]
        rows = failures_of(self._journal, failed)
        failures = Counter(row.digest for row in rows if now < row.at + tree.jobs[row.job].expires)
        policy = replace(policy_of(base.config, batch=1), unverified=unverified_in(context, base, tree.tree))
        return tries.needs(wanted, tree, evidence, failures, policy, now)

    def _push(self, build: BuildRow, base: Base) -> None:
        if self._builds.push(base, [build]):
            self._context.wake(self._context.clock())  # it was refused or lost, or has results already

    def _report(self, order: OrderRow, build: BuildRow) -> None:
        lines = [tries.line_for(job, result) for job, result in sorted(build.job_results.items())]
        lines += [tries.Line(**line) for line in order.unbuilt]
        url = self._context.commit_url(build.commit)
        self._end(order, tries.report(order.head, self._context.queue.base, build.parent, lines, url))

    def _stop(self, order: OrderRow, why: str, *, silent: bool = False) -> None:
        self._end(order, tries.stopped(order.head, why), OrderState.REFUSED, silent=silent)

    def _end(self, order: OrderRow, outcome: str, state: OrderState = OrderState.DONE, *, silent: bool = False) -> None:
        order.state, order.outcome, order.owes_answer = state, outcome, not silent
        ended: list[Write] = [order, self._journal.line("tried", outcome, order.number, f"order/{order.id}")]
        if build := self._build_of(order):
            self._builds.retire(build.id, "its try has ended", *ended)
        else:
            self._journal.save(*ended)
