"""The doctor's advice, added to a reason at the moment when its cause bites."""

import logging
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import TypeVar

from mergebot.diagnosis import rules
from mergebot.diagnosis.ci import Ci, Setting
from mergebot.diagnosis.findings import Cause, Finding, distinct
from mergebot.diagnosis.producers import Producer
from mergebot.engine.context import Context
from mergebot.git import GitError
from mergebot.git.trees import read_workflows
from mergebot.github import GitHubError, Unavailable
from mergebot.planning import landing
from mergebot.planning.ci.verdicts import NEVER_STARTED_ADVICE, Report
from mergebot.planning.commit_messages import heads_in
from mergebot.planning.model import Job, Method, Outcome, Result
from mergebot.planning.reasons import Ejection, Reason
from mergebot.planning.text import code
from mergebot.store.tables import BuildRow

log = logging.getLogger(__name__)

T = TypeVar("T")

_MOST_FINDINGS = 3
_UNTOLD = 2  # jobs of one name, in a workflow that cannot be read. So its whole run is waited for


class BuildWorkflows:
    """The build's own workflows. They are read only when a result depends on them."""

    def __init__(self, context: Context, build: BuildRow) -> None:
        self._context, self._commit = context, build.commit

    def declares(self, workflow: str, job: Job) -> int:
        return self._ask(lambda ci: ci.declares(workflow, job), _UNTOLD)

    def makers(self, job: Job) -> dict[str, bool]:
        return self._ask(lambda ci: ci.makers(job), {})

    def producers_in(self, workflow: str) -> list[Producer]:
        return self._ask(lambda ci: ci.producers_in(workflow), [])

    def with_advice(self, result: Result, job: Job, report: Report) -> Result:
        if result.outcome not in (Outcome.UNPROVEN, Outcome.INTERRUPTED) or result.vetoed:
            return result
        found: list[Finding] = self._ask(lambda ci: distinct(ci.of_job(job)), []) if self._files else []
        if result.outcome is Outcome.INTERRUPTED:
            found = [one for one in found if one.cause is Cause.CONCURRENCY]
        elif (seen := report.result(job)) is None:
            found = [one for one in found if one.cause is not Cause.CONCURRENCY]
        else:
            found = [one for one in found if one.cause is Cause.CONDITION and seen.outcome is Outcome.UNPROVEN]
        certain = [one for one in found if one.stalls]
        reason = result.reason.removesuffix(NEVER_STARTED_ADVICE).rstrip() if certain else result.reason
        return replace(result, reason=_with(reason, certain or found))

    def _ask(self, question: Callable[[Ci], T], otherwise: T) -> T:
        try:
            return question(self._ci)
        except (GitError, Unavailable):
            raise
        except Exception:  # no workflow, however odd, may keep a result from being recorded
            log.warning("queue %d: the workflows of %s", self._context.queue.id, self._commit, exc_info=True)
            return otherwise

    @cached_property
    def heads(self) -> list[str]:
        """Those of the pull requests in the build."""
        return heads_in(self._context.mirror.run("show", "--no-patch", "--format=%B", self.commit))

    @cached_property
    def _files(self) -> Mapping[str, bytes]:
        return read_workflows(self._context.mirror, self.commit)

    @cached_property
    def commit(self) -> str:
        """The build's, once the mirror has it."""
        if self._context.mirror.fetch_commits([self._commit]):
            raise Unavailable(f"the build's commit {self._commit} cannot be fetched")
        return self._commit

    @cached_property
    def _ci(self) -> Ci:
        context, commit = self._context, self.commit
        diff = ("diff-tree", "-r", "-z", "--name-only", f"{commit}^", commit)
        changed = set(context.mirror.run(*diff).split("\0")) - {""} if self._files else set()
        return Ci(self._files, Setting(context.queue.base, context.repo.facts.default_branch, changed=changed))


def refused_build(context: Context, key: str, refusal: str) -> str:
    reason = f"GitHub refused the push of its build: {code(refusal, limit=600)}."
    if re.search(r"workflows?.? (permission|scope)|create or update workflow|\b403\b", refusal):
        return f"{reason} {landing.NEEDS_ACCESS}"
    try:
        branch_rules = context.repo.branch_rules(f"mergebot/{context.queue.base}/{key}", classic=False)
    except GitHubError:
        return reason
    found = list(rules.on_builds([one for one in branch_rules if one.rule != "deletion"]))
    return _with(reason, [one for one in found if one.stalls] or found)


def refused_landing(context: Context, refusal: str, method: Method) -> Reason:
    try:
        context.repo.refresh()
        branch_rules = context.repo.branch_rules(context.queue.base)
    except GitHubError:
        return Ejection.MERGE_REFUSED(refusal=refusal, advice=landing.advice_on(refusal))
    found = [*rules.on_the_base(branch_rules, method), *rules.on_method(method, context.repo.facts, branch_rules)]
    advice = _with("", rules.behind(refusal, found)).strip()
    return Ejection.MERGE_REFUSED(refusal=refusal, advice=advice or landing.advice_on(refusal))


def _with(reason: str, findings: Iterable[Finding]) -> str:
    return " ".join([reason, *[one.advice for one in findings][:_MOST_FINDINGS]])
