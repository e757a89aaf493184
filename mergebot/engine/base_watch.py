"""Reading the base's own CI after landings, and holding the inquiries of `planning.missed_inputs`."""

import logging
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from itertools import islice

from mergebot.actions.guards import off_builds
from mergebot.engine import effects
from mergebot.engine.base import Base
from mergebot.engine.builds import Builds
from mergebot.engine.context import Context
from mergebot.engine.evidence import StoredEvidence
from mergebot.engine.reruns import unverified
from mergebot.footprint.jobs import narrows_nothing
from mergebot.git.trees import with_entry
from mergebot.planning import missed_inputs
from mergebot.planning.certificate import Certificate
from mergebot.planning.ci.verdicts import Report
from mergebot.planning.lifecycles import LandingState
from mergebot.planning.missed_inputs import Breakage, Landed, Trial, Watched
from mergebot.planning.model import DAY, Job, Outcome, Survey
from mergebot.planning.rule import footprint, in_force, widened
from mergebot.planning.scheduler import StartBuild
from mergebot.store import Write
from mergebot.store import landings as stored
from mergebot.store.builds import with_keys
from mergebot.store.tables import BuildState, EntryRow

log = logging.getLogger(__name__)

_MOST_LANDINGS = 20
"""Landings that are suspected when a job fails on the base. Earlier ones are not searched for a missed input."""
_MOST_PATHS = 40  # of one landing, that are tried against the jobs' digests


class BaseWatch:
    def __init__(self, context: Context, builds: Builds, base: Base) -> None:
        self._context, self._journal, self._mirror = context, context.journal, context.mirror
        self._queue, self._builds, self._base = context.queue, builds, base

    def add(self, landed: Iterable[EntryRow]) -> None:
        """Only a config that narrows some job can miss an input."""
        if narrows_nothing(self._base.config):
            return
        now, commits = self._context.clock(), {one.commit: one for one in self._queue.watch.commits}
        for attempt in (attempt for entry in landed for attempt in stored.attempts(self._journal, entry)):
            if commit := attempt.state != LandingState.FAILED and attempt.certificate.get("commit"):
                commits.setdefault(
                    commit, Watched(commit=commit, landed_at=now, look_at=now + self._base.timeouts.start)
                )
        if len(commits) > len(self._queue.watch.commits):
            self._save(commits=tuple(commits.values()))

    def advance(self, with_news: Collection[str]) -> None:
        """`with_news` has the commits on which a check may have failed."""
        with self._context.isolated("the base's own CI"):
            for watched in self._queue.watch.commits:
                if watched.commit in with_news or watched.look_at <= self._context.clock():
                    self._look_at(watched)
            if self._queue.watch.inquiry:
                self._inquire(self._queue.watch.inquiry)
            self._tell()
        for watched in self._queue.watch.commits:
            self._context.wake(max(watched.look_at, self._context.clock() + 1))
        self._remember_failures()

    def _remember_failures(self) -> None:
        """So that a broken base is still shown when nothing is queued, until the job passes or its inputs change."""
        queue, known = self._queue, self._queue.base_fails
        waited_for = {job for place in queue.line for job in place.base_fails}
        if not (known or waited_for):
            return
        digests, stored, failing = self._base.survey().digests, StoredEvidence(self._context), {}
        for job in sorted({*known, *waited_for} & digests.keys()):
            before, found = known.get(job, {}), stored.get(digests[job])
            is_the_same = before and (queue.failing_tip == self._base.tip or before["digest"] == digests[job])
            if job in waited_for or (is_the_same and not (before["digest"] and found and found.passed)):
                failing[job] = before if is_the_same else {"digest": digests[job], "url": found.run if found else ""}
        queue.base_fails, queue.failing_tip = failing, self._base.tip if failing else ""

    def narrow_the_mended(self) -> bool:
        """Returns whether any job is no longer widened."""
        watch, base = self._queue.watch, self._base
        if not watch.misses or watch.tip == base.tip or base.config_error:
            return False
        jobs = base.survey().jobs.keys()
        mended = [
            one for one in watch.misses if missed_inputs.is_mended(one, jobs, [*map(self._readers, one.landings)])
        ]
        lines = [self._journal.line("input mended", ", ".join(miss.jobs)) for miss in mended]
        self._save(*lines, misses=tuple(miss for miss in watch.misses if miss not in mended), tip=base.tip)
        return bool(mended)

    def _look_at(self, watched: Watched) -> None:
        look_at, busy_with = None, self._queue.watch.inquiry
        if self._mirror.contains(self._base.tip, watched.commit):
            report, now = self._report(watched.commit), self._context.clock()
            look_at = missed_inputs.next_look(watched, report, self._base.timeouts, now)
            if breakage := self._breakage(watched.commit, report):
                look_at = now + self._base.timeouts.start if busy_with else None  # one inquiry at a time
                busy_with = busy_with or breakage
        kept = [watched.model_copy(update={"look_at": look_at})] if look_at else []
        others = (each for one in self._queue.watch.commits for each in (kept if one == watched else [one]))
        self._save(commits=tuple(others), inquiry=busy_with)

    def _report(self, commit: str) -> Report:
        return Report.of_own_runs(self._context.repo.checks(commit), branch=self._queue.base)

    def _breakage(self, commit: str, report: Report) -> Breakage | None:
        """The jobs that first failed on this commit, and the landings since they last passed."""
        jobs = {name: off_builds(job) for name, job in self._survey(commit).jobs.items()}
        failed = missed_inputs.failed_in(report, {name: job for name, job in jobs.items() if self._may_miss(name)})
        for unsafe in unverified(self._context, self._base, failed) if failed else ():
            del failed[unsafe]
        landings: list[Certificate] = []
        while failed and len(landings) < _MOST_LANDINGS and (last := self._certificates.get(commit)):
            landings.append(last)
            commit, before = last.parent, self._report(last.parent)
            for earlier in missed_inputs.failed_in(before, {name: jobs[name] for name in failed}):
                del failed[earlier]
            if all(_has_passed(jobs[name], before) for name in failed):
                break  # or else its run was cancelled, as a newer push often does
        if not (failed and landings):
            return None
        suspects = [_landed(one) for one in reversed([*landings, *self._landed_beside(landings, failed.keys())])]
        url, ends = next(iter(failed.values())).url, {"since": commit, "commit": landings[0].commit}
        breakage = Breakage(jobs=tuple(failed), url=url, landings=tuple(suspects), **ends).narrowed_to(failed.keys())
        return breakage if breakage.jobs else None

    def _may_miss(self, job: str) -> bool:
        return job not in self._queue.watch.widened and not in_force(self._base.quarantine, job, self._context.clock())

    def _landed_beside(self, landings: Sequence[Certificate], jobs: Collection[str]) -> list[Certificate]:
        """Earlier ones from other lanes, which the builds that proved these jobs did not hold."""
        builds = {proof.commit for one in landings for proof in one.jobs if proof.job in jobs}
        builds -= self._mirror.fetch_commits(builds)
        found = [landings[-1]]
        while len(found) <= _MOST_LANDINGS and (earlier := self._certificates.get(found[-1].parent)):
            if all(self._mirror.contains(build, earlier.commit) for build in builds):
                break
            found.append(earlier)
        return found[1:]

    @cached_property
    def _certificates(self) -> dict[str, Certificate]:
        recent = stored.landed_since(self._journal, self._context.clock() - DAY)
        return {one.commit: one for one in map(Certificate.model_validate, (row.certificate for row in recent))}

    def _inquire(self, breakage: Breakage) -> None:
        builds = with_keys(self._journal, breakage.builds)
        for build in [one for one in self._builds.running if one.key in breakage.builds]:
            if build.started_at is None:
                self._builds.push(self._base, [build])
            if build.pending and build.state == BuildState.TRYING:
                return
            builds = [build if one.key == build.key else one for one in builds]
            if build.state == BuildState.TRYING:
                self._builds.retire(build.id, "the inquiry has its result")
        # One that was lost before it ended is built again.
        step = missed_inputs.next_trial(breakage, [build.job_results for build in builds if not build.pending])
        if self._mirror.fetch_commits([breakage.since, breakage.commit]) or self._queue.blocking_branch:
            self._save(inquiry=None)
        elif isinstance(step, Trial):
            self._start(breakage, step)
        else:
            self._conclude(breakage, step)

    def _start(self, breakage: Breakage, trial: Trial) -> None:
        """The trees may have equal digests, and widened ones keep each result from passing for a flake."""
        tree = widened(self._survey(trial.commit), trial.jobs)
        if not (plan := {job: tree.digests[job] for job in sorted(trial.jobs & tree.digests.keys())}):
            self._save(inquiry=None)
            return
        build = self._builds.make(StartBuild((), plan), self._base, tree, trial.parent)
        build.state, build.left_out, build.left_out_digests = BuildState.TRYING, [], {}
        self._queue.watch_with(inquiry=breakage.model_copy(update={"builds": (*breakage.builds, build.key)}))
        self._builds.record(build, self._queue, why=f"{trial.commit} is tried for a missed input of")
        if self._builds.push(self._base, [build]):
            self._context.wake(self._context.clock())

    def _conclude(self, breakage: Breakage, broken: frozenset[str]) -> None:
        landings = [one.model_copy(update={"read_by": one.read_by | self._readers(one)}) for one in breakage.landings]
        miss = breakage.model_copy(update={"landings": tuple(landings)}).narrowed_to(broken)
        if not miss.jobs:
            text = f"{', '.join(breakage.jobs)} failed on {breakage.commit}, but not for a missed input"
            self._save(self._journal.line("inquiry", text), inquiry=None)
            return
        text = missed_inputs.account_of(miss, self._queue.base)
        log.warning("%s, %s: %s", self._context.repo.facts.full_name, self._queue.base, text)
        misses = (*self._queue.watch.misses, miss)
        if unfixed := self._unproven_since(miss):  # their digests say nothing, since they miss an input
            self._remember_failures()
            self._queue.base_fails = self._queue.base_fails | {job: {"digest": "", "url": miss.url} for job in unfixed}
            self._queue.failing_tip = self._base.tip
        self._save(self._journal.line("missed input", text), inquiry=None, misses=misses, tip=self._base.tip)
        self._context.wake(self._context.clock())  # queued changes need those jobs from now on

    def _unproven_since(self, miss: Breakage) -> set[str]:
        """Its jobs that no later landing has run. None, if someone has pushed to the base since."""
        jobs, commit = set(miss.jobs), self._base.tip
        while commit != miss.commit and (later := self._certificates.get(commit)):
            jobs, commit = jobs - {proof.job for proof in later.jobs}, later.parent
        return jobs if commit == miss.commit else set()

    def _tell(self) -> None:
        for miss in [miss for miss in self._queue.watch.misses if not miss.told]:
            key, text = f"missed/{miss.commit}", missed_inputs.account_of(miss, self._queue.base)
            comments = [
                effects.Comment(key=f"{self._queue.repository}/{number}/{key}", number=number, text=text)
                for landing in miss.landings
                for number in landing.numbers
            ]
            records = [effects.perform(self._context, comment) for comment in comments]
            if all(map(effects.ended, records)):
                told = miss.model_copy(update={"told": True})
                self._save(misses=tuple(told if one == miss else one for one in self._queue.watch.misses))

    def _readers(self, landing: Landed) -> frozenset[str]:
        """The jobs whose own digests would move if the base's tip had other versions of what the landing changed."""
        mirror, base = self._mirror, self._base
        if mirror.fetch_commits([landing.parent, landing.commit]):
            return frozenset()
        tip = tree = mirror.commit(base.tip).tree
        old, new = (mirror.commit(one).tree for one in (landing.parent, landing.commit))
        undone, redone = base.changed_files(tip, old), base.changed_files(tip, new)
        for path in islice(base.changed_files(old, new), _MOST_PATHS):
            entry = undone[path] if path in undone else redone.get(path)
            tree = with_entry(mirror, tree, path, (entry.mode, entry.oid) if entry else None)
        return frozenset(footprint(base.survey_of(tip, widen=False), base.survey_of(tree, widen=False)))

    def _survey(self, commit: str) -> Survey:
        return self._base.survey_of(self._mirror.commit(commit).tree, widen=False)

    def _save(self, *along: Write, **changes: object) -> None:
        self._queue.watch_with(**changes)
        self._journal.save(self._queue, *along)


def abandon(context: Context, builds: Builds) -> None:
    """The base is gone."""
    inquiry = context.queue.watch.inquiry
    for build in [build for build in builds.running if inquiry and build.key in inquiry.builds]:
        builds.retire(build.id)
    context.queue.watch_with(commits=(), inquiry=None, misses=())


def _has_passed(job: Job, report: Report) -> bool:
    result = report.result(job)
    return result is not None and result.outcome is Outcome.PASSED


def _landed(certificate: Certificate) -> Landed:
    numbers = [member.pull_request for member in certificate.members] or [certificate.pull_request]
    read_by = frozenset(proof.job for proof in certificate.jobs)
    return Landed(numbers=tuple(numbers), parent=certificate.parent, commit=certificate.commit, read_by=read_by)
