"""Whether a pull request's run tests as much as a build would.

`Tests` judges how a workflow is written, and what one run of it skipped. A test behind a path filter or a label is no
difference, since the run shows whether it ran. Whatever cannot be told counts as a difference.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from mergebot.actions import filters, roles
from mergebot.actions.expressions import ANY_PULL_REQUEST, EMBEDDED, IS_BUILD, LATER_PUSH, Context, bare, holds, render
from mergebot.actions.guards import guards_of, names_in
from mergebot.actions.naming import overlaps
from mergebot.actions.roles import Kind
from mergebot.actions.source import Node
from mergebot.actions.workflows import Note, Step, Workflow, WorkflowJob
from mergebot.diagnosis import omissions
from mergebot.diagnosis.producers import Producer, Scope
from mergebot.planning.ci.own_runs import CLAIM
from mergebot.planning.facts import Check, RunJob

_PERSONAL = ("github.actor", "github.triggering_actor", "github.event.action", "github.event.head_commit.message")
_OF_BUILDS = (
    "github.event.ref",
    "github.event.before",
    "github.event.created",
    "env.mergebot_base_ref",
    "env.mergebot_base_sha",
)
_TOPIC = {"github.ref": "refs/heads/topic", "github.ref_name": "topic"}
_EVENTS: dict[str, Context] = {
    "pull_request": {name: value for name, value in ANY_PULL_REQUEST.items() if name not in _PERSONAL},
    "push": {name: value for name, value in LATER_PUSH.items() if name not in (*_PERSONAL, *_OF_BUILDS)} | _TOPIC,
}

_READS_THE_EVENT = re.compile(
    r"\bgithub(?:\.(?:event(?!\.repository\b)|ref|head_ref|base_ref|(?:triggering_)?actor|workflow_ref)|\s*[\[)])|"
    r"\benv\.mergebot_base",
    re.IGNORECASE,
)
_OUTPUT = re.compile(r"\b(steps|needs)\.([\w-]+)\.(?:outputs|outcome|conclusion)(?:\.([\w-]+))?", re.IGNORECASE)
_ASKS_THE_EVENT = re.compile(
    r"GITHUB_(?:EVENT_|REF|HEAD_REF|BASE_REF|ACTOR)|MERGEBOT_BASE|\bcontext\.(?:eventName|payload|ref)|\bgh pr\b"
)
_FOLLOWS_A_DIFF = re.compile(
    r"\baffected\b|--(?:since|changed|only-?changed|from-ref|new-from|testmon|picked|find-?related)|\bmerge-base\b|"
    r"(?:--filter|-F)[ =]\S*\[|\b(?:lint-staged|pretty-quick|diff-cover|list-changed|lerna changed)\b|"
    r"\bgit\b.* (?:diff|diff-tree|log|rev-list)\b(?:(?! -- ).)*(?:\.\.|\$|\b(?:main|master)\b)|"
    r"\borigin/[\w./-]+|\bHEAD[~^]|^reviewdog/|only-new-issues: (?!false)|only-?changed: (?!false)|"
    r"validate_all_codebase: (?!true)|filter_mode: (?!nofilter)|\bincremental\.reference|\bgib\.",
    re.IGNORECASE,
)
_MOVES_HEAD = re.compile(
    r"\bgit\b(?: -\S+(?: \S+)?)* (?:checkout(?! (?:-- |\.))|switch|reset|merge|rebase|pull)(?!\S)|\bgh pr checkout"
)
_SETS_UP_LATER_STEPS = re.compile(r"GITHUB_(?:ENV|PATH)")
_SERVICE = re.compile(r"cache|upload|codecov|coveralls|login|credentials|app-token|harden-runner|metadata-action")
_CHANGES_NO_TEST = re.compile(r"cache|token|save|fetch-depth|credentials", re.IGNORECASE)  # of an input or a variable
_SECRET = re.compile(r"\bsecrets\.(?!github_token\b)", re.IGNORECASE)
_JOB_VALUES = (
    *("strategy", "with", "env", "runs-on", "container", "services", "continue-on-error", "defaults"),
    *("environment", "secrets"),
)
_STEP_VALUES = ("run", "with", "env", "working-directory", "shell", "continue-on-error")


def says_what_it_tested(producers: Sequence[Producer]) -> bool:
    return any(step.node["name"].text.strip().endswith(CLAIM) for one in producers for step in one.job.steps)


@dataclass(frozen=True)
class Tests:
    """What stands behind one of the config's jobs in one workflow."""

    checks: Sequence[str]  # the job's patterns; with none, it is the whole run
    producers: Sequence[Producer]  # all that the workflow gives a build
    others: Collection[str]  # the config's other jobs, as guards name them
    event: str  # of the pull request's run

    @cached_property
    def relied_on(self) -> list[Producer]:
        """What a build that is made for this job alone would run for it."""
        named = [one for one in self.producers if any(overlaps(name, one.name) for name in self.checks or ["*"])]
        kept = [one for one in named if not any(set(names) <= set(self.others) for names in _guards(one))]
        # Guards allow for what each job needs, but one that was added later has none.
        needy = {one.name for one in kept if self.checks or (not _guards(one) and _is_a_test(one))}
        needed = [need for name in sorted(needy) for need in omissions.needed_by(name, self.producers)]
        return [one for one in {id(one): one for one in [*kept, *needed]}.values() if not one.skipped]

    @cached_property
    def _tests(self) -> list[Producer]:
        return [one for one in self.relied_on if _is_a_test(one)]

    @cached_property
    def difference(self) -> Note | None:
        """The first line at which the run may test less than a build, or something else."""
        if one := next((one for one in self._tests if one.job.calls), None):
            return one.workflow_of(one.job).note(
                one.job.line, f"the jobs of `{one.job.calls}` cannot be seen from here"
            )
        scopes = {id(scope): scope for one in self._tests for scope in _route(one)}.values()
        found = (_Comparison.of(scope, scope.job, self.event).differences() for scope in scopes if scope.job)
        return next((note for notes in found for note in notes), None)

    @cached_property
    def need_secrets(self) -> bool:
        """Dependabot's runs lack them, and a test may then leave out a part of itself unseen."""

        def texts(workflow: Workflow, job: WorkflowJob) -> Iterator[str]:
            steps = (step.node for step in job.steps if roles.may_test(step, job, workflow) or _sets_up(step))
            return (one.text for node in (workflow.node["env"], job.node["env"], *steps) for one in node.scalars())

        return any(_SECRET.search(text) for one in self._tests for text in texts(one.workflow_of(one.job), one.job))

    @cached_property
    def may_skip_steps(self) -> bool:
        """Whether it is worth a request to see a run's steps."""
        return any(one.job.calls or any(_is_missed(step, one) for step in one.job.steps) for one in self.relied_on)

    def are_to_come(self, checks: Sequence[Check]) -> bool:
        shown = ([check for check in checks if overlaps(one.name, check.name)] for one in self.relied_on)
        return any(not some or not all(check.conclusion for check in some) for some in shown)

    def lack_a_job(self, checks: Sequence[Check]) -> bool:
        """In a run with these checks."""
        ran = {check.name for check in checks if check.conclusion != "skipped"}
        spared = {one.name for one in self.producers} - {one.name for one in self.relied_on}
        skipped = {check.name for check in checks if check.conclusion == "skipped"} - spared
        return any(
            not any(overlaps(one.name, name) for name in ran) or any(_stands_for(name, one) for name in skipped)
            for one in self._tests
        )

    def lack_a_step(self, jobs: Sequence[RunJob]) -> bool:
        for job in jobs:
            skipped = {name for name, end in job.steps if end == "skipped" and job.conclusion == "success"}
            making = omissions.makers_of(job.name, self.relied_on) if skipped else []
            guarded = [(step, one) for one in making for step in one.job.steps if step.condition]
            for name in skipped if making else ():
                meant = [(step, one) for step, one in guarded if omissions.is_named(step, name)]
                if any(_is_missed(step, one) for step, one in meant) or not (meant or roles.sounds_like_a_chore(name)):
                    return True
        return False


def _guards(one: Producer) -> list[list[str]]:
    return [names for scope in _route(one) if scope.job for names in guards_of(scope.job.node["if"].text)]


def _route(one: Producer) -> list[Scope]:
    """Its own scope, after those of the jobs through which it is called."""
    own = next(scope.owner for scope in one.scopes if scope.job is one.job)
    return [scope for scope in one.scopes if scope.job and own[: len(scope.owner)] == scope.owner]


def _is_a_test(one: Producer) -> bool:
    return roles.may_be_a_test(one.job, one.workflow_of(one.job))


def _stands_for(skipped: str, one: Producer) -> bool:
    """A matrix or a call that is skipped shows as one check, under its name as that is written."""
    written = {scope.job.name for scope in _route(one) if scope.job}
    return overlaps(one.name, skipped) or skipped.rpartition(" / ")[2] in written


def _is_missed(step: Step, one: Producer) -> bool:
    """Whether, if a run skips it, a build might have run it to some purpose."""
    if holds(step.condition, _route(one)[-1].context) is False or not omissions.may_skip_by_event(step, one.job):
        return False
    return not (_finds_the_base(step) or _is_harmless(step, one.job, one.workflow_of(one.job)))


def _finds_the_base(step: Step) -> bool:
    """`init` adds such steps for builds alone. A test that uses what they find is judged for that."""
    return step.condition == IS_BUILD and (filters.is_aside(step) or step.action == "actions/checkout")


def _sets_up(step: Step) -> bool:
    return bool(_SETS_UP_LATER_STEPS.search(step.commands) or _MOVES_HEAD.search(step.commands))


def _is_harmless(step: Step, job: WorkflowJob, workflow: Workflow) -> bool:
    """Whether the tests are the same with it and without it."""
    if _sets_up(step) or step.composite:
        return False
    if roles.kind_of(step, job, workflow) is not Kind.IDLE:
        return not roles.may_test(step, job, workflow)
    lines = step.commands.splitlines()
    return bool(_SERVICE.search(step.action)) if step.action else all(map(roles.only_prints, lines))


def _only_chooses(step: Step) -> bool:
    """Whether all that it does is give outputs, such as which files have changed."""
    if filters.lists_changes(step) or filters.is_blind_filter(step):
        return True
    gives = step.node["id"] and "GITHUB_OUTPUT" in step.commands and not step.composite
    return bool(gives) and not (_sets_up(step) or roles.may_judge(step))


@dataclass(frozen=True)
class _Comparison:
    """One leg of one job, on a build and in a pull request's run."""

    job: WorkflowJob
    workflow: Workflow
    build: Context
    own: Context
    seen: frozenset[int] = frozenset()  # the steps and jobs whose outputs are being traced

    @classmethod
    def of(cls, scope: Scope, job: WorkflowJob, event: str) -> "_Comparison":
        """Its inputs are the same in both, or else its caller has a difference."""
        shared = {name: value for name, value in scope.context.items() if name.startswith(("matrix.", "inputs."))}
        default = "github.event.repository.default_branch"
        return cls(job, scope.workflow, scope.context, {**_EVENTS[event], **shared, default: scope.context[default]})

    def differences(self) -> Iterator[Note]:
        job, workflow = self.job, self.workflow
        if holds(job.condition, self.own) is False:
            yield workflow.note(job.line, f"pull requests skip `{job.id}`")
        if any(map(_only_chooses, job.steps)) and all(
            _only_chooses(step) or _finds_the_base(step) or not roles.may_test(step, job, workflow)
            for step in job.steps
        ):
            return  # it matters only through its outputs
        yield from self._of_values(workflow, workflow.node["env"], *(job.node[key] for key in _JOB_VALUES))
        for step in job.steps:
            yield from self._of_step(step, workflow)

    def _of_step(self, step: Step, file: Workflow) -> Iterator[Note]:
        on_builds, here, line = holds(step.condition, self.build), holds(step.condition, self.own), step.node.line
        if (on_builds, here) == (False, False) or _finds_the_base(step) or _only_chooses(step):
            return
        if _is_harmless(step, self.job, self.workflow):
            return
        may_test = roles.may_test(step, self.job, self.workflow)
        if on_builds is False:
            if _sets_up(step) or not may_test:
                yield file.note(line, "only pull requests run this step, which may change what is tested")
            return
        if here is False:
            yield file.note(line, "pull requests skip this step")
        # A run shows which of its own steps it skipped, but not those of an action, nor what follows from one that ran.
        if self._differs(bare(step.condition)) and (file is not self.workflow or _sets_up(step)):
            yield file.note(line, "whether this step runs depends on the event")
        yield from self._of_values(file, *(step.node[key] for key in _STEP_VALUES))
        if step.composite:
            yield from self._of_action(step.composite)
        elif found := _asks(step):
            yield file.note(line, f"`{found}` may choose tests by the event or the diff")
        elif found := next(iter(_MOVES_HEAD.findall(step.commands)), ""):
            yield file.note(line, f"`{found}` may put another commit under test")

    def _of_action(self, action: Workflow) -> Iterator[Note]:
        defaults = {name: declared["default"] for name, declared in action.node["inputs"].fields.items()}
        yield from self._of_values(action, Node(fields=defaults))
        for job in action.jobs.values():
            # Its `inputs` and `steps` are its own.
            build, own = (
                {k: v for k, v in one.items() if not k.startswith("inputs.")} for one in (self.build, self.own)
            )
            inner = replace(self, job=replace(self.job, steps=job.steps), build=build, own=own)
            for step in job.steps:
                yield from inner._of_step(step, action)

    def _of_values(self, file: Workflow, *nodes: Node) -> Iterator[Note]:
        for node in nodes:
            for expression in filter(self._differs, EMBEDDED.findall(node.text)):
                yield file.note(node.line, f"`{' '.join(expression.split())[:80]}` is not the same on a build")
            yield from self._of_values(file, *node.items)
            yield from self._of_values(file, *(one for key, one in node.fields.items() if not _is_incidental(key, one)))

    def _differs(self, expression: str) -> bool:
        if names_in(expression) or "/mergebot-narrow" in expression:
            return False  # it only takes away from builds
        if not _READS_THE_EVENT.search(expression) and not any(
            self._varies(*one) for one in _OUTPUT.findall(expression)
        ):
            return False
        on_builds, here = (render(f"${{{{{expression}}}}}", context, "\0") for context in (self.build, self.own))
        return on_builds != here or "\0" in here or bool(re.search("labels|message|actor", expression))

    def _varies(self, kind: str, name: str, output: str) -> bool:
        """Whether an output of a step, or of a job, may depend on the event."""
        if kind.lower() == "steps":
            steps = [step for step in self.job.steps if step.node["id"].text.lower() == name.lower()]
            return any(self._step_varies(step) for step in steps if id(step) not in self.seen)
        need = next((job for job in self.workflow.jobs.values() if job.id.lower() == name.lower()), None)
        if need is None or need.calls or id(need) in self.seen:
            return True
        inner = replace(self, job=need, seen=self.seen | {id(need)})
        given = (one for key, one in need.node["outputs"].fields.items() if output.lower() in ("", key.lower()))
        return any(inner._of_values(self.workflow, *given, need.node["env"], self.workflow.node["env"]))

    def _step_varies(self, step: Step) -> bool:
        if "cache" in step.action:
            return False
        inner = replace(self, seen=self.seen | {id(step)})
        values = inner._of_values(self.workflow, *(step.node[key] for key in _STEP_VALUES))
        of_the_change = filters.lists_changes(step) or filters.is_blind_filter(step) or bool(_asks(step))
        is_for_it = roles.kind_of(step, self.job, self.workflow) is Kind.PULL_REQUEST
        within = step.composite and any(_READS_THE_EVENT.search(one.text) for one in step.composite.node.scalars())
        return of_the_change or is_for_it or bool(within) or inner._differs(bare(step.condition)) or any(values)


def _is_incidental(key: str, value: Node) -> bool:
    """Such as a cache's key. A job's service or a matrix's axis of that name is not, nor is a secret."""
    return bool(value.text and _CHANGES_NO_TEST.search(key)) and not _SECRET.search(value.text)


def _asks(step: Step) -> str:
    """The words with which it, or a script that it calls, looks at the event or at what has changed."""
    inputs = (
        f"{key}: {one.text}" for key, one in [*step.node["with"].fields.items(), *step.node["env"].fields.items()]
    )
    text = "\n".join([step.action, step.commands, step.called_files, *inputs])
    lines = (line for line in EMBEDDED.sub("$X", text).splitlines() if not roles.only_prints(line))
    found = (_ASKS_THE_EVENT.search(line) or _FOLLOWS_A_DIFF.search(line) for line in lines)
    return next((match[0].strip()[:60] for match in found if match), "")
