"""The keys of the config file. Their docstrings are the descriptions in the JSON Schema."""

import hashlib
import json
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict, model_validator

from mergebot.config.problems import quoted
from mergebot.config.times import Days, Moment, Zone, when
from mergebot.config.values import (
    USUAL_KINDS,
    AnyMethod,
    BatchSize,
    Command,
    Commands,
    Count,
    Date,
    Duration,
    Each,
    Globs,
    Image,
    Kinds,
    Label,
    Labels,
    Logins,
    Only,
    Rate,
    Retries,
    Reuse,
    Switch,
    Template,
    Text,
    Texts,
    Variables,
    Workflow,
    text,
)
from mergebot.planning.model import DAY, Method


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, written: object) -> object:
        """A section or a known key with no value is as good as absent."""
        if written is None or written == []:
            return {}
        if not isinstance(written, dict):
            return written
        return {key: value for key, value in written.items() if not cls._is_blank(key, value)}

    @classmethod
    def _is_blank(cls, key: str, value: object) -> bool:
        # An empty `each` or `discover` picks nothing, which is not the same as leaving the key out.
        return key in cls.model_fields and (value is None or (value == [] and key not in ("each", "discover")))


class PackageConfig(Section):
    """A package, added to those found in manifests."""

    paths: Globs = ()
    """Globs of the files that belong to it."""
    needs: Texts = ()
    """The packages that it depends on, by name."""


class JobConfig(Section):
    """A required check, or a named group of checks."""

    each: Each | None = None
    """`package` for one job per package, or globs that pick some. The job's name must hold {package}."""
    package: Text | None = None
    """The one package that the job tests. It reads that package and all that it needs."""
    inputs: Globs = ()
    """Globs of further files that the job reads, even if `ignore` names them."""
    paths: Globs = ()
    """A path filter. Alone, the job reads exactly these files. With a package, it reads nothing outside them."""
    plain_files: Globs = ()
    """Globs of further files that the job reads. A manifest among them does not bring its package."""
    tests: Globs = ()
    """Globs of the files that the job runs. While one of them is in no package, the job reads the whole tree."""
    pytest: Switch = False
    """One run of pytest loads all packages' tests, so the job also reads which module names clash. Default: false."""
    rest: Switch = False
    """It reads only what no other job of its `workflow` reads. Default: false."""
    checks: Texts = ()
    """The checks that prove the job, where * is any text. Default: the check with the job's name."""
    workflow: Workflow | None = None
    """A workflow's file name. Its whole run proves the job, or with `checks`, those checks of it."""
    reuse_pull_request: Reuse = False
    """Count the pull request's own run: `auto` if `workflow` shows that it tests as much, `true` on your promise."""
    only: Only | None = None
    """`pull_request` if the job must pass on the pull request, and is not expected of builds."""
    accept_skipped: Switch = False
    """Count a skipped or neutral check as a pass. Default: false."""
    expires: Duration = DAY
    """How long the job's evidence lasts, such as 12h or 7d. Default: 24h."""
    steps: Texts = ()
    """The steps that it runs. If one has outside effects, the job is retried only while that step is verified."""

    @model_validator(mode="after")
    def _has_a_rest(self) -> "JobConfig":
        if self.rest and (not self.workflow or self.package or self.each is not None):
            raise ValueError("`rest` needs a `workflow`, and cannot go with `package` or `each`")
        return self

    @model_validator(mode="after")
    def _can_be_compared(self) -> "JobConfig":
        if self.reuse_pull_request == "auto" and not self.workflow:
            raise ValueError("`reuse_pull_request: auto` needs a `workflow`, in which to see what a pull request tests")
        return self


class StepConfig(Section):
    """A command with declared inputs and outputs, for `mergebot run` and `mergebot verify`."""

    run: Command
    """The command. It runs under bash, and fails if any line or any part of a pipe does."""
    inputs: Globs = ()
    """Globs of the files that it reads. Default: every file that git does not ignore."""
    input_commands: Commands = ()
    """Commands whose output counts as an input, such as `git describe` or `node --version`."""
    outputs: Globs = ()
    """Globs of the files that it writes."""
    probe: Command | None = None
    """A shell command that prints the state that the step changes outside the tree."""
    env: Variables = ()
    """The names of the environment variables whose values affect it."""
    image: Image | None = None
    """The container image that it pushes, without a tag. It finds the full reference in MERGEBOT_IMAGE."""
    outside_effects: Switch = False
    """It deploys, publishes or otherwise changes something outside the tree. A `probe` implies this."""
    urls: Variables = ()
    """The names of the variables that hold base URLs. `mergebot verify` records the step's HTTP writes to them."""
    reset: Command | None = None
    """A shell command that clears the state outside the tree. Only `mergebot verify` runs it, before each trial."""

    @property
    def has_outside_effects(self) -> bool:
        return self.outside_effects or self.probe is not None


class TimeoutsConfig(Section):
    """The two deadlines of a build."""

    start: Duration = 10 * 60.0
    """How long a check may take to appear, while nothing is running on the build. Default: 10m."""
    finish: Duration = 2 * 60 * 60.0
    """How long a build may take in all. Default: 2h."""


class BudgetConfig(Section):
    """The most builds in an hour that are retries."""

    author: Count = 20
    """For one author's changes. Default: 20."""
    queue: Count = 100
    """For one queue. Default: 100."""


class BatchesConfig(Section):
    """Changes that are tested and landed together when runners are short."""

    size: BatchSize = 10
    """The most changes in one batch. 1 turns batching off. Default: 10."""
    through_merge_api: Switch = False
    """Batch even where changes land one by one, over trees that were not tested. Default: false."""


class MethodsConfig(Section):
    """The labels that pick the method for one pull request."""

    merge: Labels = ("merge-commit",)
    """Labels that ask for a merge commit. Default: merge-commit."""
    squash: Labels = ("merge-squash",)
    """Labels that ask for a squash. Default: merge-squash."""
    rebase: Labels = ("merge-rebase",)
    """Labels that ask for a rebase. Default: merge-rebase."""

    @classmethod
    def _is_blank(cls, key: str, value: object) -> bool:
        return value != [] and super()._is_blank(key, value)  # with an empty list, no label asks for that method

    @property
    def by_method(self) -> dict[Method, tuple[str, ...]]:
        return {Method.MERGE: self.merge, Method.SQUASH: self.squash, Method.REBASE: self.rebase}

    @model_validator(mode="after")
    def _are_distinct(self) -> "MethodsConfig":
        meanings: dict[str, Method] = {}
        for method, labels in self.by_method.items():
            for label in labels:
                if (other := meanings.setdefault(label.casefold(), method)) is not method:
                    raise ValueError(f"{quoted(label)} would ask for both `{other}` and `{method}`; give each its own")
        return self


class ReportsConfig(Section):
    """The JUnit XML in a workflow run's artifacts."""

    artifacts: Texts = ("*junit*", "*test*", "*report*", "*result*")
    """The names of the artifacts to read, where * is any text. Default: *junit*, *test*, *report*, *result*."""
    on_success: Switch = False
    """Read them for a job that passed too, to find tests that passed only on a second try. Default: false."""


class QuarantineConfig(Section):
    """A job, or some tests, whose failures are waived for a time."""

    test: Text | None = None
    """The tests, as `class::name`, where * is any text."""
    job: Text | None = None
    """A job's name. Without `test`, any failure of that job is waived."""
    until: Date
    """The last day, in UTC, such as 2030-01-31."""
    reason: Text | None = None
    """Why, for whoever reads the config."""

    @model_validator(mode="after")
    def _names_something(self) -> "QuarantineConfig":
        if self.test is None and self.job is None:
            raise ValueError("this puts nothing in quarantine; add `test`, `job` or both")
        return self


class GateConfig(Section):
    """What a change to the control plane needs."""

    paths: Globs = ()
    """Globs of further files that belong to the control plane."""
    solo: Switch = False
    """A writer's label will do in place of an approval, except on someone else's fork. Default: false."""
    workflow: Workflow = "verify.yml"
    """The file name of the workflow that verifies steps. Default: verify.yml."""
    ignore_artifacts: Texts = ()
    """The names of artifacts that may differ when workflows run twice, where * is any text."""


class BotsConfig(Section):
    """The bots that may queue their own pull requests."""

    allow: Logins = ()
    """Their logins, such as "dependabot[bot]" or a machine account's."""
    max_flake_rate: Rate = 0.05
    """A bot's change waits while a job that it needs has a higher flake rate. Default: 5%."""


class FreezeConfig(Section):
    """A time in which only hotfixes land: once, or every week."""

    start: Moment
    """When it begins: "2030-12-24 17:00" for once, "Fri 17:00" for every week, or "22:00" for each of `days`."""
    end: Moment
    """When it is over, written like `start`. A date or a day with no time is included whole."""
    days: Days = ()
    """The days on which it begins, where `start` is a time alone. Default: every day."""
    zone: Zone = "UTC"
    """The time zone, such as Europe/Berlin. Default: UTC."""
    reason: Text | None = None
    """Why, for the check runs."""

    @model_validator(mode="after")
    def _is_a_window(self) -> "FreezeConfig":
        when(self.start, self.end, self.days)
        return self


def _by_name(jobs: object) -> object:
    """Jobs may be one name, or a list whose items are names or `name: keys`."""
    if isinstance(jobs, str):
        jobs = [jobs]
    if not isinstance(jobs, list):
        return jobs
    named: dict[str, object] = {}
    for item in jobs:
        if isinstance(item, dict) and (len(item) != 1 or item.keys() & {"name", *JobConfig.model_fields}):
            raise ValueError('write each job as `"its name": {its keys}`, with no dash before it')
        [(name, keys)] = item.items() if isinstance(item, dict) else [(text(item), None)]
        if name in named:
            raise ValueError(f"{quoted(name)} is listed twice; keep one")
        named[name] = keys
    return named


class Config(Section):
    """`.github/mergebot.yml`, which is read from the base branch. Every key is optional."""

    label: Label = "merge-queue"
    """The label that puts a pull request in the queue. Default: merge-queue."""
    ready_label: Label = "merge-when-ready"
    """The same, but it stays through pushes by people with write access. Default: merge-when-ready."""
    method: AnyMethod | None = None
    """How a change lands. Default: merge, else what the repository allows."""
    method_labels: MethodsConfig = MethodsConfig()
    """The labels that pick another method for one pull request."""
    squash_message: Template | None = None
    """A squash's title, then its body, with placeholders such as {title}. Default: the repository's settings."""
    merge_message: Template | None = None
    """The same for a merge commit."""
    close_issues: Switch = True
    """Close the linked issues that GitHub has left open after a landing. Default: true."""
    runners: Count = 20
    """How many CI jobs the queue may have going at once. Default: 20."""
    retries: Retries = 1
    """How often a job that fails is run again on the same digest. Default: 1."""
    retry_only_flaky: Switch = False
    """Retry only jobs that have been seen to flake. Default: false."""
    budget: BudgetConfig = BudgetConfig()
    """How many retries there may be in an hour."""
    override_label: Label = "merge-retry"
    """The label with which a maintainer has a change built although it has failed for good. Default: merge-retry."""
    test_reports: ReportsConfig = ReportsConfig()
    """Where the names of failing tests are found."""
    quarantine: tuple[QuarantineConfig, ...] = ()
    """Jobs and tests whose failures are waived, each until a date."""
    batches: BatchesConfig = BatchesConfig()
    """How changes are batched."""
    patience: Duration = 60 * 60.0
    """Once a change has been queued this long, only a higher priority may pass it. Default: 1h."""
    priority_labels: Labels = ("merge-first",)
    """Labels that put a queued change ahead of the rest, the highest first. Default: merge-first."""
    long_lived: Texts = ()
    """More branches that are never taken for part of a stack. `*` is any text. Read from the default branch."""
    freeze: tuple[FreezeConfig, ...] = ()
    """Times in which only hotfixes land."""
    hotfix_label: Label = "hotfix"
    """The label with which a writer lets a queued change land in a freeze. Default: hotfix."""
    timeouts: TimeoutsConfig = TimeoutsConfig()
    """How long a build waits for CI."""
    gate: GateConfig = GateConfig()
    """What a change to CI's own files, this file or CODEOWNERS needs."""
    bots: BotsConfig = BotsConfig()
    """Which bots may queue their own pull requests, and when."""
    ignore: Globs = ()
    """Globs of files that no job reads, unless its `inputs` name them."""
    filtered_out: Globs = ()
    """Globs of files that no workflow's path filter lets through. They are ignored while that holds."""
    written_for: dict[Workflow, Text] = {}
    """The fingerprints of workflows as `mergebot init` left them. The jobs of one that differs are not narrowed."""
    discover: Kinds = USUAL_KINDS
    """The kinds of package to look for. Default: python, npm, cargo, go. Others: go-packages, maven, gradle."""
    prose: Globs = ()
    """Globs of files outside packages that a package's job does not read. Other jobs do."""
    packages: dict[Text, PackageConfig] = {}
    """Packages by name, added to those found in manifests."""
    jobs: Annotated[dict[Text, JobConfig], BeforeValidator(_by_name)] = {}
    """Jobs by name. Default: the branch's required checks."""
    steps: dict[Text, StepConfig] = {}
    """Steps by name."""

    @property
    def labels(self) -> tuple[str, ...]:
        """Those that queue a pull request. If both have one name, it stays through no push."""
        return (self.label,) if self.ready_label.casefold() == self.label.casefold() else (self.label, self.ready_label)

    @property
    def ignored(self) -> tuple[str, ...]:
        return (*self.filtered_out, *self.ignore)

    @model_validator(mode="before")
    @classmethod
    def _without_extensions(cls, written: object) -> object:
        """Keys that start with `x-` are a place to keep anchors."""
        if not isinstance(written, dict):
            return written
        return {key: value for key, value in written.items() if not key.startswith("x-")}


def definition_digest(name: str, step: StepConfig) -> str:
    """Of the name and keys alone. Defaults are left out, so that a release that adds a key changes no digest."""
    definition = ["mergebot step 1", name, step.model_dump(mode="json", exclude_defaults=True)]
    return f"sha256:{hashlib.sha256(json.dumps(definition, sort_keys=True).encode()).hexdigest()}"
