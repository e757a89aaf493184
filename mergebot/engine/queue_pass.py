"""One pass over one queue: observe, decide, record, act, and decide again until nothing is left to do."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from mergebot.config import CONFIG_PATH, Config, ConfigError, read_config
from mergebot.engine import base_watch, branches, effects, evidence, labels, reports, reruns, results, rewrites, stacks
from mergebot.engine.admission import Reviewer
from mergebot.engine.announcements import announce
from mergebot.engine.backlog import Backlog, affected_by_the_base
from mergebot.engine.base import Base, Memo
from mergebot.engine.builds import Builds, price_landings
from mergebot.engine.context import Context
from mergebot.engine.entries import Entries
from mergebot.engine.gate.keeper import Gate
from mergebot.engine.landings import Landings, note_freeze
from mergebot.engine.orders import Orders
from mergebot.engine.outcomes import Outcomes
from mergebot.engine.reports import report
from mergebot.engine.scheduling import eject, schedule
from mergebot.git.base_config import BaseConfig
from mergebot.github import Unavailable
from mergebot.github.protection import Branch
from mergebot.planning.lifecycles import EntryState
from mergebot.planning.orders import RETRYABLE
from mergebot.planning.pacing import builds_may_start_at
from mergebot.planning.reasons import Ejection, Reason
from mergebot.planning.scheduler import Schedule
from mergebot.planning.sweeping import ENTRIES_A_QUEUE
from mergebot.planning.text import storable
from mergebot.store import entries, queues
from mergebot.store.builds import under_test
from mergebot.store.effects import watched
from mergebot.store.tables import HintRow, Topic

_MOST_ROUNDS = 10  # then other queues have their turn


@dataclass(frozen=True)
class Hints:
    rows: Sequence[HintRow]

    def about(self, topic: Topic) -> list[HintRow]:
        return [row for row in self.rows if row.topic == topic]

    @property
    def everything(self) -> bool:
        return bool(self.about(Topic.EVERYTHING))

    @cached_property
    def commits(self) -> set[str]:
        return {row.name for row in self.about(Topic.COMMIT)}

    @property
    def commits_but_for_passes(self) -> set[str]:
        """The router holds back the hint of a passing job, and of nothing else."""
        return {row.name for row in self.about(Topic.COMMIT) if not row.due_at}


class QueuePass:
    def __init__(self, context: Context, open_mirror: Callable[[], Memo]) -> None:
        self._context, self._journal, self._queue = context, context.journal, context.queue
        self._open_mirror = open_mirror
        self._config_error = ""
        self._hints = Hints(queues.due_hints(self._journal, context.clock()))
        self._load()

    def _load(self) -> None:
        self._backlog = Backlog(self._context)
        self._builds = Builds(self._context)
        self._gate = Gate(self._context, self._builds)
        self._entries = Entries(self._context)
        self._reviewer = Reviewer(self._context, self._entries, self._gate)
        self._landings = Landings(self._context, self._entries, self._reviewer, self._builds)
        self._outcomes = Outcomes(self._context, self._entries)
        self._orders = Orders(self._context, self._entries, self._builds)

    def run(self) -> None:
        repo = self._context.repo
        # Asking an empty repository for a branch would cost a 404 on every sweep, and those spend quota.
        branch = repo.branch(self._queue.base) if self._queue.tip or not repo.is_empty() else None
        if branch is None:
            self._orders.carry_out(None)
            self._abandon()
        else:
            self._work(branch)
        self._orders.answer()
        self._finish()
        if self._hints.everything:  # this pass has read all that an idle queue ever reads
            subjects = [
                name for entry in self._entries.rows if not entry.settled for name in (entry.number, entry.head)
            ]
            repo.forget_except([*subjects, *(build.commit for build in self._builds.rows)])

    def _work(self, branch: Branch) -> None:
        newcomers, unlabelled = self._survey_labels(self._labels(branch))
        newcomers = [*self._backlog.numbers, *newcomers]
        twice = self._gate.on_request.asking(self._hints.about(Topic.LABEL), everything=self._hints.everything)
        mislabelled = labels.mislabelled_among(self._context, self._hints.about(Topic.LABEL))
        if self._hints.everything and not newcomers:
            labels.provide(self._context)
        if self._hints.about(Topic.OTHER_BASES):
            with self._context.isolated("other bases"):
                branches.wake_others(self._context)
        self._withdraw_retries()
        if self._queue.idle and not (newcomers or twice or mislabelled or self._orders.open):
            return
        if self._queue.idle:  # from here on, webhooks about this repository wake this queue
            self._queue.idle = False
            self._journal.save(self._queue)
        if newcomers or any(entry.state == EntryState.WAITING for entry in self._entries.rows):
            self._context.repo.refresh()
        memo = self._open_mirror()
        if self._hints.everything and effects.watch(self._context):
            self._load()
        self._outcomes.conclude()  # first, so that our own landing is not taken for someone else's
        base = self._base(memo, branch)
        self._observe(base, newcomers, unlabelled)
        if not base.config_error:  # else there is no telling which label is right
            labels.answer_mislabelled(self._context, mislabelled)
        self._run_twice(base, twice)
        self._orders.carry_out(base)
        for _ in range(_MOST_ROUNDS):
            if not self._act(self._schedule(base), base):
                break
            self._outcomes.conclude()
            base = self._base(memo, branch, moved=True)
        else:
            self._context.wake(self._context.clock())
        named = {hint.number for hint in self._hints.about(Topic.PULL_REQUEST)}
        self._orders.tries.advance(base, None if self._hints.everything else named)
        watch = base_watch.BaseWatch(self._context, self._builds, base)
        watch.add(self._entries.just_landed)
        watch.advance(self._hints.commits_but_for_passes)
        price_landings(self._context, self._entries.just_landed, base)
        self._tidy()

    def _withdraw_retries(self) -> None:
        """This needs no mirror, so an idle queue stays idle."""
        for number in {hint.number for hint in self._hints.about(Topic.MOVED)}:
            for latest in entries.of_pull_request(self._journal, number)[-1:]:
                if latest.queue == self._queue.id and latest.why in RETRYABLE and not latest.lapsed:
                    with self._context.isolated(f"#{number}"):
                        reports.withdraw_retry(self._context, self._entries.by_id(latest.id))

    def _labels(self, branch: Branch) -> tuple[str, ...]:
        """Those in force. A repository in which nothing is ever queued needs no mirror for this."""
        queue = self._queue
        freeze_is_due = queue.freeze_changes_at is not None and queue.freeze_changes_at <= self._context.clock()
        if (queue.tip != branch.tip or freeze_is_due) and queue.idle:
            try:
                config = read_config(self._context.repo.file(branch.tip, CONFIG_PATH) or b"")
                self._note_labels(config)
                note_freeze(self._context, config)
                queue.tip = branch.tip
            except ConfigError:
                queue.idle = False  # there are people to tell
        if queue.tip != branch.tip:
            self._open_mirror()
            queue.tip = self._context.mirror.fetch_base(queue.base).base
            self._note_labels(BaseConfig(self._context.mirror, queue.tip).config)
        return queue.labels

    def _note_labels(self, config: Config) -> None:
        self._queue.label, self._queue.ready_label = config.label, config.labels[-1]

    def _survey_labels(self, names: tuple[str, ...]) -> tuple[list[int], set[int]]:
        """Pull requests that may have been labelled, and queued ones that seem to have lost the label."""
        hinted = [hint.number for hint in self._hints.about(Topic.LABEL) if hint.name in map(str.casefold, names)]
        if not self._hints.everything:
            return hinted, set()
        listed = sorted({number for name in names for number in self._context.repo.labelled(name)})
        known = entries.active_in_any_queue(self._journal) if listed else set()
        return hinted + [number for number in listed if number not in known], self._entries.active.keys() - set(listed)

    def _base(self, memo: Memo, branch: Branch, *, moved: bool = False) -> Base:
        context, queue = self._context, self._queue
        if moved or queue.tip != branch.tip or not context.mirror.find(f"{queue.tip}^{{tree}}"):
            queue.tip = context.mirror.fetch_base(queue.base).base
        rewrites.note(context)
        if queue.blocking_branch and not context.mirror.remote_ref(f"refs/heads/{queue.blocking_branch}"):
            queue.blocking_branch = ""
        base = Base(context, memo, queue.tip, context.repo.rules(queue.base, branch))
        if base_watch.BaseWatch(context, self._builds, base).narrow_the_mended():
            base = Base(context, memo, queue.tip, base.rules)
        self._note_labels(base.config)
        self._config_error, queue.retry_limits = base.config_error, base.config.budget.model_dump()
        context.bots = frozenset(map(str.casefold, base.config.bots.allow))
        return base

    def _start_builds_again(self, why: str) -> None:
        for build in self._builds.running:
            self._builds.retire(build.id, why)
        self._gate.verifications.start_again(self._gate.verifications.open, f"{why}.")

    def _observe(self, base: Base, newcomers: list[int], unlabelled: set[int]) -> None:
        hints, now, active = self._hints, self._context.clock(), self._entries.active
        if hints.about(Topic.UNARCHIVED):  # first, or a review would find that they have timed out
            self._start_builds_again("CI could not report while the repository was archived")
        if newcomers:
            rewrites.look_up(self._context)
        named = unlabelled | {hint.number for hint in hints.about(Topic.PULL_REQUEST)}
        named |= stacks.dependants(active, of=named)
        named.update(row.number for row in self._gate.verifications.with_news(hints.commits) if not row.by_label)
        if hints.about(Topic.BASE):
            named.update(affected_by_the_base(active.values()))
        stale = [number for number, entry in active.items() if number in named or entry.head in hints.commits]
        read = self._backlog.turn([*stale, *newcomers], active, base.config)
        for number in read:
            self._reviewer.review(number, base)
        self._backlog.strike_off(read)
        if hints.everything and not self._backlog.is_thrifty(len(active)):
            seen_to = {*stale, *newcomers}
            unnamed = [entry for number, entry in active.items() if number not in seen_to]
            for entry in sorted(unnamed, key=lambda entry: entry.read_at)[:ENTRIES_A_QUEUE]:
                self._reviewer.review(entry.number, base, thorough=False, routine=True)
        for build in self._builds.running:
            urgent = build.commit in hints.commits or (build.deadline and build.deadline <= now)
            if urgent or hints.everything:
                results.observe(self._context, build, base, glance=not urgent)

    def _run_twice(self, base: Base, asking: set[int]) -> None:
        named = {hint.number for hint in self._hints.about(Topic.PULL_REQUEST)} & self._gate.on_request.numbers
        with_news = {row.number for row in self._gate.verifications.with_news(self._hints.commits) if row.by_label}
        for number in sorted(asking | named | with_news):
            self._gate.on_request.review(number, base, self._entries.active)

    def _schedule(self, base: Base) -> Schedule:
        note_freeze(self._context, base.config)
        self._reviewer.recheck(base)
        return schedule(self._context, self._entries, self._builds, base, batch=self._landings.batch_limit(base))

    def _act(self, steps: Schedule, base: Base) -> bool:
        """Returns whether the schedule is now out of date."""
        if steps.eject and self._context.mirror.fetch_base(self._queue.base).base != base.tip:
            return True  # nobody is blamed for what happened on a base that has since moved
        if steps.pardon:
            return True
        for step in steps.eject:
            eject(self._context, self._entries, step, base)
        if self._reviewer.follow_dependencies(base):
            return True
        if self._outcomes.in_flight:
            return False  # the base may be about to move, and builds made now could be wasted
        if self._landings.advance([*filter(self._outcomes.allows, steps.land)], base):
            return True
        if self._queue.batch:
            return False  # its next member is about to move the base
        return self._build(steps, base)

    def _build(self, steps: Schedule, base: Base) -> bool:
        """Returns whether the schedule is now out of date."""
        held = self._reviewer.held_at_the_gate({change for start in steps.start for change in start.changes}, base)
        if held - {change.number for change in self._entries.changes()}:
            return True
        held |= self._backlog.put_off  # their news may be a withdrawal, and the next pass reads the front first
        fresh, rerun = [], set()
        for start in [start for start in steps.start if held.isdisjoint(one.number for one in start.changes)]:
            if build := reruns.instead_of(self._context, start, self._builds, self._entries):
                rerun.add(build.id)
            else:
                fresh.append(start)
        for retire in steps.retire:
            if retire.serial not in rerun:
                self._builds.retire(retire.serial, remember=retire.remember)
        if fresh and (at := builds_may_start_at(self._context.pushes_paid_at)) > self._context.clock():
            self._context.wake(at)
        else:
            for start in fresh:
                self._builds.add(start, base)
        return self._builds.push(base) | reruns.advance(self._context, self._builds, base)

    def _abandon(self) -> None:
        context, queue = self._context, self._queue
        renamed_to = context.repo.renamed_to(queue.base) if queue.tip else None
        if renamed_to:
            branches.hand_over_pause(context, renamed_to)
        if not queue.idle:
            self._open_mirror()
            if context.mirror.remote_ref(f"refs/heads/{queue.base}"):
                raise Unavailable("GitHub's API has lost a base branch that its git servers still have")
            if not branches.settle_landings(context):
                return
            if effects.watch(context):
                self._load()
            self._outcomes.conclude()
            self._wind_up(Ejection.BASE_WAS_RENAMED(name=renamed_to) if renamed_to else Ejection.BASE_IS_GONE())
        queue.tip = ""  # so that sweeps pass it by

    def _wind_up(self, reason: Reason) -> None:
        self._gate.abandon()
        self._orders.tries.abandon()
        self._landings.abandon()
        base_watch.abandon(self._context, self._builds)
        self._outcomes.publish()
        for entry in self._entries.active.values():
            self._entries.move(entry, reason)
        for build in self._builds.open:
            self._builds.retire(build.id)
        self._builds.clear_away(self._hints.commits, everything=True)
        announce(self._context, self._entries.rows)
        for entry in reports.in_turn(self._context, self._entries.rows, {}):
            report(self._context, entry)

    def _tidy(self) -> None:
        self._gate.tidy(self._entries.active)
        with self._context.isolated("retired builds"):
            with_news = self._hints.commits | {hint.name for hint in self._hints.about(Topic.NEW_RUN)}
            self._builds.clear_away(with_news, everything=self._hints.everything)
        uncertain = effects.flag_uncertain(self._context)
        announce(self._context, self._entries.rows, uncertain, self._config_error)
        places = {place.number: place for place in self._queue.line}
        builds = under_test(self._journal)
        flaked = evidence.first_seen_with(self._context, self._entries.rows)
        for entry in reports.in_turn(self._context, self._entries.rows, places):
            with self._context.isolated(f"#{entry.number}"):
                report(self._context, entry, uncertain, places.get(entry.number), flaked[entry.id], builds)
        self._outcomes.publish()
        if self._config_error:
            reports.of_broken_config(self._context, self._config_error, told=self._entries.active.keys())

    def _finish(self) -> None:
        context, queue = self._context, self._queue
        for build in self._builds.rows:
            if build.deadline and build.deadline > context.clock():
                context.wake(build.deadline)
        queue.idle = not (
            any(not entry.settled for entry in self._entries.rows)
            or self._builds.rows
            or self._gate.busy
            or self._orders.tries.under_way
            or queue.last_proven
            or queue.watch.busy
            or self._config_error
            or self._outcomes.unfinished()
            or watched(self._journal)
        )
        if queue.tip and queue.freeze_changes_at:
            context.wake(queue.freeze_changes_at)
        queue.config_error = storable(self._config_error)
        queue.wake_at, queue.failures = context.next_wake, 0
        self._journal.save(queue, queues.without(self._hints.rows))
