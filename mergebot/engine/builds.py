"""Builds: making them, starting them and retiring them."""

import hashlib
import re
from collections.abc import Collection, Sequence
from dataclasses import asdict

from mergebot.diagnosis import rules
from mergebot.diagnosis.findings import advised
from mergebot.diagnosis.skips import skips
from mergebot.engine import effects, results
from mergebot.engine.base import Base
from mergebot.engine.context import Context
from mergebot.git.trees import read_workflows
from mergebot.github import GitHubError
from mergebot.planning import landing, pacing
from mergebot.planning.commit_messages import build_message
from mergebot.planning.model import Build, Conflict, Outcome, Result, Survey
from mergebot.planning.rule import footprint
from mergebot.planning.scheduler import StartBuild
from mergebot.planning.text import code
from mergebot.store import Write
from mergebot.store.builds import attempts_at, charge_retry, not_gone, on_parent, open_or_troubled
from mergebot.store.tables import BuildRow, BuildState, EffectRow, EffectState, EntryRow

_LEFT_OUT_WATCHED = 20
_RUNS_APPEAR_WITHIN = 120.0


class Builds:
    """The queue's builds that are not yet gone."""

    def __init__(self, context: Context) -> None:
        self._context, self._journal = context, context.journal
        self.rows = not_gone(self._journal)

    @property
    def open(self) -> list[BuildRow]:
        return [build for build in self.rows if build.state == BuildState.OPEN]

    @property
    def running(self) -> list[BuildRow]:
        """Those whose results are evidence."""
        return [build for build in self.rows if build.state in (BuildState.OPEN, BuildState.TRYING)]

    def for_planning(self, first_build: int) -> list[Build]:
        rows = open_or_troubled(self._journal, first_build)
        # The scheduler would retire the tip's builds, which no queued change needs.
        rows = [row for row in rows if row.changes or row.parent != self._context.queue.last_proven]
        return [build for row in rows for build in row.as_builds()]

    def of_the_tip(self) -> list[Build]:
        """Every build so far of what an interrupted batch has left on the base."""
        rows = on_parent(self._journal, self._context.queue.last_proven)
        return [build for row in rows if not row.changes for build in row.as_builds()]

    def add(self, start: StartBuild, base: Base, *, tip: Survey | None = None) -> None:
        """Record a build. `push` starts it.

        That of an unproven `tip` has the last proven commit for its parent, so that path filters see the difference.
        """
        context, tree = self._context, tip or (base.preview(start.changes) if start.changes else base.survey())
        if isinstance(tree, Conflict):
            return
        build = self.make(start, base, tree, context.queue.last_proven if tip else base.tip)
        build.base_only = not (start.changes or tip)
        self.record(build, *(charge_retry(context.journal, start.changes[-1].author) if start.retry else []))

    def make(self, start: StartBuild, base: Base, tree: Survey, parent: str) -> BuildRow:
        """Its commit, and a row to `record`."""
        context = self._context
        heads = [(change.number, change.head) for change in start.changes]
        recipe = hashed(context.queue.repository, context.queue.base, base.tip, heads, sorted(start.jobs.items()))
        key = hashed(recipe, attempts_at(self._journal, recipe))
        touched = footprint(base.survey(), tree)
        left_out = sorted(touched.keys() - start.jobs.keys())[:_LEFT_OUT_WATCHED]
        planned = [tree.jobs[job] for job in start.jobs]
        skipped = skips(read_workflows(context.mirror, tree.tree), tree.jobs.values(), planned)
        return BuildRow(
            queue=context.queue.id,
            recipe=recipe,
            key=key,
            ref=f"refs/heads/mergebot/{context.queue.base}/{key}",
            commit=context.mirror.write_commit(
                tree.tree,
                [parent],
                build_message(key, start.changes, planned, of=tree.jobs.values(), skips=skipped),
                by=context.identity,
                at=context.mirror.commit(base.tip).time + 1,  # not the time of day, so that any worker makes the same
            ),
            parent=parent,
            tree=tree.tree,
            changes=[change.number for change in start.changes],
            plan=dict(start.jobs),
            jobs=[asdict(tree.jobs[job]) for job in start.jobs],
            left_out=[asdict(tree.jobs[job]) for job in left_out],
            left_out_digests={job: touched[job] for job in left_out},
            created_at=context.clock(),
        )

    def record(self, build: BuildRow, *along: Write, why: str = "") -> None:
        what = " + ".join(f"#{number}" for number in build.changes) or "the base's tip"
        why = f"{why or f'{what} lacks evidence for'} {', '.join(sorted(build.plan))}"
        self._journal.save(build, self._journal.line("build", why, build.number, build.key), *along)
        self.rows.append(build)

    def push(self, base: Base, only: Collection[BuildRow] = ()) -> bool:
        """Start the open builds that have not started, or `only` these. Returns whether any proved unusable."""
        context, upset = self._context, False
        unstarted = [build for build in only or self.open if build.started_at is None]
        for build in [build for build in unstarted if not context.mirror.find(build.commit)]:
            known = effects.recall(context, push_of(build).key)
            if not (known and effects.ended(known)):  # its commit went with the mirror; the scheduler will ask anew
                unstarted.remove(build)
                self.retire(build.id, "its commit was lost before it was pushed")
                upset = True
        for build, record in zip(unstarted, effects.perform_together(context, [*map(push_of, unstarted)]), strict=True):
            if record.state == EffectState.REFUSED and self._find_blocking_branch():
                self.retire(build.id, "a branch is in the way of its ref")
                upset = True
                continue
            if effects.ended(record):
                build.started_at, build.deadline = context.clock(), context.clock() + base.timeouts.start
                self._journal.save(build)
            if record.state == EffectState.REFUSED:
                reason = refused_build(context, build.key, record.detail)
                results.record(context, build, dict.fromkeys(build.plan, Result(Outcome.UNPROVEN, reason)), None)
                upset = True
            elif record.state == EffectState.DONE and record.doubted:  # CI may have reported long ago
                upset |= results.observe(context, build, base)
        return upset

    def _find_blocking_branch(self) -> bool:
        """Git cannot have a branch `mergebot` beside `mergebot/main/...`. That is no change's fault."""
        queue, parts = self._context.queue, f"mergebot/{self._context.queue.base}".split("/")
        prefixes = ("/".join(parts[: length + 1]) for length in range(len(parts)))
        queue.blocking_branch = next(
            (name for name in prefixes if self._context.mirror.remote_ref(f"refs/heads/{name}")), ""
        )
        self._journal.save(queue)
        return bool(queue.blocking_branch)

    def retire(
        self, serial: int, why: str = "no queued change needs it", *along: Write, remember: bool = False
    ) -> None:
        [build] = [build for build in self.rows if build.id == serial]
        # The scheduler is told of troubled builds, and must hold no try against a queued change.
        build.troubled = (build.troubled or remember) and build.state != BuildState.TRYING
        build.count_seconds(build.cut_short(self._context.queue.learned, self._context.clock()))
        build.state, build.deadline = BuildState.RETIRED, self._context.clock()
        self._journal.save(build, self._journal.line("retire", why, build.number, build.key), *along)

    def clear_away(self, changed_commits: Collection[str], *, everything: bool) -> None:
        _clear_away(self._context, self.rows, changed_commits, everything=everything)
        self.rows = [build for build in self.rows if build.state != BuildState.GONE]


def hashed(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:20]


def push_of(build: BuildRow) -> effects.PushBuild:
    return effects.PushBuild(key=f"build/{build.key}", number=build.number, ref=build.ref, commit=build.commit)


def refused_build(context: Context, key: str, refusal: str) -> str:
    reason = f"GitHub refused the push of its build: {code(refusal, limit=600)}."
    if re.search(r"workflows?.? (permission|scope)|create or update workflow|\b403\b", refusal):
        return f"{reason} {landing.NEEDS_ACCESS}"
    try:
        branch_rules = context.repo.branch_rules(f"mergebot/{context.queue.base}/{key}", classic=False)
    except GitHubError:
        return reason
    found = list(rules.on_builds([one for one in branch_rules if one.rule != "deletion"]))
    return advised(reason, [one for one in found if one.stalls] or found)


def price_landings(context: Context, landed: Sequence[EntryRow], base: Base) -> None:
    """Note what one run of every job would have taken. A job that has never been timed counts as nothing."""
    if not landed:
        return
    known = context.queue.learned.jobs
    seconds = sum(known[job].seconds * known[job].runners for job in base.survey().jobs if job in known)
    for entry in landed:
        entry.full_seconds = seconds
    context.journal.save(*landed)


def _clear_away(
    context: Context, builds: Sequence[BuildRow], changed_commits: Collection[str], *, everything: bool
) -> None:
    """Cancel the runs of retired builds, and delete their refs."""
    now = context.clock()
    due = [
        build
        for build in builds
        if build.state == BuildState.RETIRED
        and (everything or build.commit in changed_commits or (build.deadline or 0) <= now)
    ]
    pushes = {build.id: effects.recall(context, push_of(build).key) for build in due}
    quiet = {build.id for build in due if _cancel_runs(context, build, pushes[build.id])}
    # A push whose outcome was ever unknown may still arrive, and would start the build again were its ref gone.
    kept = {serial: push.watch_until for serial, push in pushes.items() if push and push.watch_until > now}
    pushed = [build for build in due if (push := pushes[build.id]) and push.state == EffectState.DONE]
    going = [build.id for build in pushed if build.id not in kept]
    if going and (at := pacing.refs_may_go_at(context.pushes_paid_at, len(going))) > now:
        kept |= dict.fromkeys(going, at)
    undeleted = _delete_refs(context, [build for build in pushed if build.id not in kept])
    for build in due:
        if build.id in quiet and build.id not in kept and build.id not in undeleted:
            build.state = BuildState.GONE
        build.deadline = now if build.id in undeleted else kept.get(build.id, now + _RUNS_APPEAR_WITHIN)
    if due:
        context.journal.save(*due)


def _cancel_runs(context: Context, build: BuildRow, push: EffectRow | None) -> bool:
    """Returns whether no more of its runs are to be expected."""
    if push is None or push.state != EffectState.DONE or context.repo.saw_runs_end(build.commit):
        return True
    runs = context.repo.workflow_runs(build.commit)
    cancels = [
        effects.perform(context, effects.CancelRun(key=f"build/{build.key}/cancel/{run.id}", run=run.id))
        for run in runs
        if run.conclusion is None and run.event == "push"
    ]
    seen_running = bool(runs or build.results)
    return all(map(effects.ended, cancels)) and (seen_running or context.clock() >= push.sent_at + _RUNS_APPEAR_WITHIN)


def _delete_refs(context: Context, builds: Sequence[BuildRow]) -> set[int]:
    """Returns those whose deletion is still in doubt."""
    deletions = [
        effects.DeleteBuildRef(key=f"build/{build.key}/delete", ref=build.ref, commit=build.commit) for build in builds
    ]
    records = effects.perform_together(context, deletions)
    return {build.id for build, record in zip(builds, records, strict=True) if not effects.ended(record)}
