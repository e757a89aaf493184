"""Taking each verification from its first build to its check run.

Its builds are ordinary rows in a state of their own, so the scheduler never sees them and they leave no evidence.
Once retired, they are cancelled and deleted like any other.
"""

from collections.abc import Collection, Iterable
from dataclasses import asdict

from mergebot.diagnosis.skips import skips
from mergebot.engine import effects
from mergebot.engine.base import Base
from mergebot.engine.builds import Builds, hashed, push_of, refused_build
from mergebot.engine.context import Context
from mergebot.engine.gate import twice, verdicts
from mergebot.engine.gate.artifacts import Side
from mergebot.engine.gate.tasks import Task, verifying_tree
from mergebot.engine.gate.verdicts import Verdict, check_name, check_run, could_not_tell
from mergebot.engine.pull_facts import title_of
from mergebot.engine.reruns import unverified_in
from mergebot.git.trees import read_workflows
from mergebot.planning.commit_messages import gate_message
from mergebot.planning.facts import PullRequest
from mergebot.planning.gate import MET, RUN_TWICE, Sample, sample
from mergebot.planning.lifecycles import VerificationState
from mergebot.planning.model import Job
from mergebot.planning.pacing import builds_may_start_at
from mergebot.planning.text import listed, timestamp
from mergebot.store.builds import attempts_at
from mergebot.store.tables import BuildRow, BuildState, EffectState, HintRow, Topic, VerificationRow
from mergebot.store.verifications import of_subject, unsettled

_RUNS = ("run 1 of 2", "run 2 of 2", "the base, run 1 of 2", "the base, run 2 of 2")


class Verifications:
    """The queue's verifications that are not yet settled."""

    def __init__(self, context: Context, builds: Builds) -> None:
        self._context, self._journal, self._builds = context, context.journal, builds
        self.rows = unsettled(self._journal)

    @property
    def open(self) -> list[VerificationRow]:
        return [row for row in self.rows if row.state == VerificationState.OPEN]

    def find(self, task: Task, number: int, head: str, request: int) -> VerificationRow | None:
        """A pass answers for anyone, and a sure failure for that head. Anything else is tried anew with a label."""
        live = {row.id: row for row in self.rows}
        for row in of_subject(self._journal, task.subject):
            ours = (row.number, row.head) == (number, head) and row.state != VerificationState.DROPPED
            lasting = row.state in MET or (row.state == VerificationState.FAILED and not verdicts.may_have_flaked(row))
            if row.state == VerificationState.VERIFIED or (ours and (lasting or row.request == request)):
                return live.get(row.id, row)
        return None

    def add(self, task: Task, pull: PullRequest, request: int, *, by_label: bool = False) -> VerificationRow:
        row = VerificationRow(
            queue=self._context.queue.id,
            repository=self._context.queue.repository,
            number=pull.number,
            title=title_of(pull),
            head=pull.head,
            request=request,
            by_label=by_label,
            subject=task.subject,
            step=task.step,
            definition=task.definition,
            workflows=list(task.workflows),
            unexercised=list(task.unexercised),
            on_the_base=list(task.on_the_base),
            at=self._context.clock(),
        )
        self._journal.save(row)
        self.rows.append(row)
        return row

    def with_news(self, commits: Collection[str]) -> list[VerificationRow]:
        """Those with news from CI, or whose time has come."""
        now, named = self._context.clock(), {build.key for build in self._builds.rows if build.commit in commits}
        return [row for row in self.open if named.intersection(row.builds) or (row.due_at or now + 1) <= now]

    def pursue(self, row: VerificationRow, tree: str, base: Base) -> None:
        """Go as far as it can now. The caller has just seen that this head may be built."""
        row.due_at = self._context.clock()  # until something better is known, any pass is a reason to look
        self._journal.save(row)
        if row.step is None and not row.workflows and not row.by_label:
            self.conclude(row, twice.unexercised(row))
            return
        sides: list[Side] = []
        for index in range(4):  # two of the change and, if those differ, two of the base
            build = self._builds_of(row)[index] if index < len(row.builds) else self._add_build(row, tree, base)
            found = self._sample(row, build, base, sides) if build and self._push(row, build) else None
            if build is None or found is None:
                return
            sides.append(Side(build, found))
            if len(sides) == len(row.builds) and (verdict := self._verdict(row, sides, base)):
                self.conclude(row, verdict)
                return

    def conclude(self, row: VerificationRow, verdict: Verdict) -> None:
        row.state, row.reason, row.url = verdict.state, verdict.reason, verdict.url
        row.at, row.due_at, row.settled = self._context.clock(), None, verdict.state == VerificationState.DROPPED
        if report := verdict.report:
            row.report = report.model_copy(update={"made_at": report.made_at or timestamp(row.at)}).model_dump_json()
        builds = self._builds_of(row)
        for build in builds:
            build.state, build.deadline = BuildState.RETIRED, self._context.clock()
        line = self._journal.line("verification", f"{row.state}: {row.reason} {row.url}", row.number)
        self._journal.save(row, *builds, line)

    def drop(self, rows: Iterable[VerificationRow], why: str) -> None:
        for row in list(rows):
            self.conclude(row, Verdict(VerificationState.DROPPED, why))

    def start_again(self, rows: Iterable[VerificationRow], why: str) -> None:
        """The next review of each one's pull request finds it dropped, and asks anew."""
        for row in rows:
            topic = Topic.LABEL if row.by_label else Topic.PULL_REQUEST
            self._journal.save(HintRow(queue=row.queue, topic=topic, number=row.number, name=RUN_TWICE))
            self.drop([row], why)

    def show(self, row: VerificationRow) -> bool:
        """Returns whether the pull request now has its report."""
        effect = effects.CreateReport(
            key=f"{row.key}/report/{row.id}",
            number=row.number,
            commit=row.head,
            name=check_name(row),
            status=check_run(row, self._context.repo.facts.full_name),
        )
        return effects.ended(effects.perform(self._context, effect))

    def _builds_of(self, row: VerificationRow) -> list[BuildRow]:
        return [build for build in self._builds.rows if build.key in row.builds]

    def _add_build(self, row: VerificationRow, tree: str, base: Base) -> BuildRow | None:
        """The second of two has the first one's tree and plan, wherever the base has gone since."""
        context = self._context
        if (at := builds_may_start_at(context.pushes_paid_at)) > context.clock():
            self._look_again(row, at)
            return None
        if earlier := self._builds_of(row):
            if context.mirror.fetch_commits([earlier[-1].commit]):
                self.conclude(row, could_not_tell("One of its builds was deleted before the next could start."))
                return None
            if len(earlier) % 2:
                return self._repeat(row, earlier[-1], base)
            # On top of the change, the base's tree changes the same paths, so path filters start the same work.
            tree = context.mirror.commit(base.tip).tree
            if (plan := self._plan(tree, base)) == []:
                self.conclude(row, could_not_tell("Two runs differ, and no job of the base may be run twice."))
                return None
            return self._record_build(row, base, tree, earlier[-1].commit, plan or [])
        if row.step is not None:
            return self._record_build(row, base, verifying_tree(context, base, tree), base.tip, [])
        plan = self._plan(tree, base)
        if plan == []:
            why = "Not exercised: every job runs a step that has outside effects and is not verified."
            self.conclude(row, Verdict(VerificationState.UNEXERCISED, why))
            return None
        return self._record_build(row, base, tree, base.tip, plan or [])

    def _repeat(self, row: VerificationRow, first: BuildRow, base: Base) -> BuildRow | None:
        """With another plan, a job that only one of them ran would pass for a difference."""
        plan = first.planned_jobs
        if held := sorted(job for job in unverified_in(self._context, base, first.tree) if not plan or job in plan):
            why = f"It was not run again: {listed(held)} now runs a step with outside effects that is not verified."
            self.conclude(row, could_not_tell(why))
            return None
        return self._record_build(row, base, first.tree, first.parent, list(plan.values()))

    def _plan(self, tree: str, base: Base) -> list[Job] | None:
        """For one of two runs: None for everything, unless some job may not be run again."""
        jobs = base.survey_of(tree).jobs
        held = unverified_in(self._context, base, tree)
        return [job for name, job in jobs.items() if name not in held] if held else None

    def _record_build(self, row: VerificationRow, base: Base, tree: str, parent: str, plan: list[Job]) -> BuildRow:
        context = self._context
        recipe = hashed(row.repository, context.queue.base, parent, tree, row.number, row.head, row.subject)
        key = ("" if row.step is None else "verify-") + hashed(recipe, attempts_at(self._journal, recipe))
        skippable = base.survey_of(tree).jobs.values() if plan or row.step else ()
        skipped = skips(read_workflows(context.mirror, tree), skippable, plan)
        message = gate_message(key, row.number, row.head, row.step, plan, skipped)
        time = context.mirror.commit(parent).time + 1
        build = BuildRow(
            queue=row.queue,
            recipe=recipe,
            key=key,
            ref=f"refs/heads/mergebot/{context.queue.base}/{key}",
            commit=context.mirror.write_commit(tree, [parent], message, by=context.identity, at=time),
            parent=parent,
            tree=tree,
            changes=[row.number],
            jobs=[asdict(job) for job in plan],
            state=BuildState.VERIFYING,
            created_at=context.clock(),
        )
        row.builds = [*row.builds, key]
        why = _RUNS[len(row.builds) - 1] if row.step is None else f"to verify step {row.step}"
        self._journal.save(build, row, self._journal.line("build", f"#{row.number}, {why}", row.number, key))
        self._builds.rows.append(build)
        return build

    def _push(self, row: VerificationRow, build: BuildRow) -> bool:
        """Returns whether it has started."""
        context = self._context
        if build.started_at is not None:
            return True
        known = effects.recall(context, push_of(build).key)
        if not (known and effects.ended(known)) and not context.mirror.find(build.commit):
            self.start_again([row], "Its commit was lost before it was pushed.")
            return False
        record = effects.perform(context, push_of(build))
        if record.state == EffectState.REFUSED:
            self.conclude(row, could_not_tell(refused_build(context, build.key, record.detail)))
        elif record.state == EffectState.DONE:
            build.started_at = context.clock()
            self._journal.save(build)
        return record.state == EffectState.DONE

    def _sample(self, row: VerificationRow, build: BuildRow, base: Base, earlier: list[Side]) -> Sample | None:
        """A workflow that the first of two builds did not start is not waited for again."""
        of_a_first = row.on_the_base if earlier else row.workflows
        found = sample(
            self._context.repo.checks(build.commit),
            build.ref.removeprefix("refs/heads/"),
            earlier[-1].sample.runs if len(earlier) % 2 else of_a_first,
            base.timeouts,
            everything=row.by_label,
            started_at=build.started_at or 0,
            now=self._context.clock(),
        )
        if isinstance(found, Sample):
            return found
        self._look_again(row, found)
        return None

    def _verdict(self, row: VerificationRow, sides: list[Side], base: Base) -> Verdict | None:
        repo, first = self._context.repo, sides[0]
        if row.step is not None:
            return verdicts.of_step(repo, row, first.build.commit, first.sample)
        plan, tree = first.build.planned_jobs, first.build.tree
        known = {*base.survey_of(tree).jobs, *unverified_in(self._context, base, tree)} if plan else set()
        held = sorted(known - plan.keys())
        return twice.judge(repo, row, sides, base.config.gate.ignore_artifacts, held)

    def _look_again(self, row: VerificationRow, at: float) -> None:
        row.due_at = at
        self._journal.save(row)
