"""Gathering what `planning.admission` asks about a pull request. Nothing here writes to GitHub.

A fact is fetched when a decision first reads it, so a draft that stops early costs no request for its reviews.
"""

import logging
from collections.abc import Mapping, Sequence, Set
from functools import cached_property

from mergebot.engine.base import Base
from mergebot.engine.context import Context
from mergebot.footprint import code_owners, pull_request_jobs
from mergebot.git import GitError, Unreachable
from mergebot.github import GitHubError
from mergebot.planning import admission, gate, stacks
from mergebot.planning.admission import Flakiness, Terms
from mergebot.planning.authorisation import Label, Sighting
from mergebot.planning.ci.verdicts import Report
from mergebot.planning.facts import PullRequest, Reviews
from mergebot.planning.lifecycles import EntryState
from mergebot.planning.limits import PARSED_BYTES
from mergebot.planning.model import Change, Conflict, Outcome
from mergebot.planning.reasons import Wait
from mergebot.planning.rule import footprint
from mergebot.planning.text import printable
from mergebot.store import entries
from mergebot.store.tables import EntryRow, SightingRow

log = logging.getLogger(__name__)


class HeadFacts(admission.HeadFacts):
    """Only git and the database are asked."""

    def __init__(self, context: Context, base: Base, change: Change, has_failed: bool = False) -> None:
        self._context, self._base, self._change, self._has_failed = context, base, change, has_failed
        self.max_flake_rate, self._is_in_the_mirror = base.config.bots.max_flake_rate, False

    @classmethod
    def of(cls, context: Context, base: Base, entry: EntryRow, *, fetched: bool = False) -> "HeadFacts":
        """`fetched` says that the head is known to be in the mirror."""
        facts = HeadFacts(context, base, *_change_and_failure(base, entry))
        facts._is_in_the_mirror = fetched
        return facts

    @cached_property
    def git_failure(self) -> str:
        """A failure of git is first blamed on the mirror, which is made anew. The next pass tries each change alone.

        While passes succeed, only known offenders are tried.
        """
        context = self._context
        if not (self._has_failed or context.queue.failures):
            return ""
        try:
            self._base.rehearse(self._change)
        except (Unreachable, GitHubError):
            raise
        except Exception as error:
            self._base.check_the_mirror()
            if not (self._has_failed or context.may_blame_a_change(error)):
                raise
            unexpected = not isinstance(error, GitError)
            if not self._has_failed:
                log.warning("queue %d, #%d: %s", context.queue.id, self._change.number, error, exc_info=unexpected)
            return type(error).__name__ if unexpected else str(error).replace(str(context.mirror.git_dir), ".")
        return ""

    @cached_property
    def fetched(self) -> bool:
        return self._is_in_the_mirror or not self._context.mirror.fetch_commits([self._change.head])

    @cached_property
    def terms(self) -> Terms:
        return self._base.terms(self._change.head if self._base.config_error and self.fetched else None)

    @cached_property
    def conflict(self) -> Conflict | None:
        return self._merged if isinstance(self._merged, Conflict) else None

    @cached_property
    def control_plane(self) -> Sequence[str] | None:
        touch = self._base.gated(self._change.head)
        return touch.paths if touch else None

    @cached_property
    def flaky_jobs(self) -> Mapping[str, Flakiness]:
        base, flaky = self._base, self._base.flakiness
        needed = (
            footprint(base.survey(), base.survey_of(self._merged)) if flaky and isinstance(self._merged, str) else {}
        )
        return {job: flaky[job] for job in needed.keys() & flaky}

    @cached_property
    def _merged(self) -> str | Conflict:
        return self._base.merge(self._base.tip, self._change.head)


class PullFacts(HeadFacts, admission.Facts):
    """Unless it is `thorough`, the head's checks and GitHub's review decision go unread."""

    def __init__(
        self,
        context: Context,
        base: Base,
        entry: EntryRow,
        pull: PullRequest,
        label: Label | None,
        ties: stacks.Ties,
        gate: gate.Facts,
        *,
        thorough: bool,
        routine: bool,
    ) -> None:
        super().__init__(context, base, *_change_and_failure(base, entry))
        self._entry, self._thorough, self._routine = entry, thorough, routine
        self.pull, self.label, self.ties, self.gate = pull, label, ties, gate
        self.base, self.now = context.queue.base, context.clock()
        self.labelled_by_a_listed_bot = context.lists(entry.actor)
        others = pull.labels - {entry.label.casefold()}
        self.method_labels = admission.method_labels(others, base.config.method_labels.by_method)

    @cached_property
    def landed_before(self) -> bool:
        landed = (self._entry.queue, self._entry.head, EntryState.LANDED)
        earlier = entries.of_pull_request(self._context.journal, self.pull.number)
        return any((one.queue, one.head, one.state) == landed for one in earlier)

    @cached_property
    def checks(self) -> Mapping[str, Outcome]:
        """Some CI reports on GitHub's test merge instead of the head. Reading that costs more, so it comes second."""
        repo, mirror, pull = self._context.repo, self._context.mirror, self.pull
        jobs = pull_request_jobs(self._base.config, self._base.rules.required_checks)
        if not (jobs and self._thorough):
            return {}
        head = Report.of_head(repo.checks(pull.head))
        if pull.test_merge and admission.may_be_elsewhere(jobs, head):
            merged = repo.checks(pull.test_merge, idle_runs=False)
            # After a push, GitHub goes on naming the old head's test merge until it has made a new one.
            shown = merged.checks and not mirror.fetch_commits([pull.test_merge])
            if shown and pull.head in mirror.commit(pull.test_merge).parents:
                return admission.outcomes_on(jobs, Report.of_head(merged), head)
        return admission.outcomes_on(jobs, head)

    @cached_property
    def reviews(self) -> Reviews:
        repo, pull, rules = self._context.repo, self.pull, self._base.rules
        return repo.reviews(pull.number, rules, head=pull.head, confirm=self._thorough, routine=self._routine)

    @cached_property
    def code_owners(self) -> Set[Set[str]]:
        git, tip, head = self._context.mirror, self._base.tip, self.pull.head
        files = (git.read_file(tip, place, PARSED_BYTES) for place in code_owners.PLACES)
        text = next((file for file in files if file is not None), b"")
        fork = next(iter(git.merge_bases(tip, head)), tip)
        paths = git.run("diff-tree", "-r", "-z", "--name-only", "--no-renames", fork, head).split("\0")
        return code_owners.owners_of(text.decode(errors="replace"), filter(None, paths))


def _change_and_failure(base: Base, entry: EntryRow) -> tuple[Change, bool]:
    return Change(entry.number, entry.head, method=base.method_for(entry.method)), entry.why is Wait.GIT_FAILS


def title_of(pull: PullRequest) -> str:
    """PostgreSQL stores no NUL, and a change of writing direction could disguise the text around it."""
    return printable(pull.title[:256])


def sight(context: Context, pull: PullRequest) -> list[SightingRow]:
    """Note the head that has just been read. Returns all sightings, oldest first."""
    repository, now = context.queue.repository, context.clock()
    seen = entries.sightings(context.journal, pull.number)
    if not seen or seen[-1].head != pull.head:
        seen.append(SightingRow(repository=repository, number=pull.number, head=pull.head, base=pull.base, at=now))
        context.journal.save(seen[-1])
    return seen


def recorded_pushes(context: Context, pull: PullRequest) -> list[Sighting]:
    """When GitHub says that the head was pushed, which a commit's date only suggests. Forks cannot be read."""
    pushes = [] if pull.from_fork else context.repo.pushes(pull.branch)
    return [Sighting(push.head, push.at, pushed=True) for push in pushes]


def commit_time(context: Context, head: str) -> int:
    """When the head says that it was made, or 0 if it cannot be had."""
    try:
        return 0 if context.mirror.fetch_commits([head]) else context.mirror.commit(head).time
    except GitError as error:
        if isinstance(error, Unreachable) or not context.may_blame_a_change(error):
            raise
        log.warning("queue %d: %s", context.queue.id, error)
        context.mirror.check_room()
        context.mirror.close()
        context.mirror.read_object(f"{context.queue.tip}^{{tree}}")  # a lost mirror must not pass for a bad head
        return 0
