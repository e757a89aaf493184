"""The keys of the config file. Their docstrings are the descriptions in the JSON Schema and in the reference.

Both add a key's default by themselves. A docstring ends in `Default: ...` only to say what an empty value stands for.
"""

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
    """Globs of the files that belong to the package. A folder's plain name means all that is in it."""
    needs: Texts = ()
    """The packages that it depends on, by name."""


class JobConfig(Section):
    """A CI check, or a named group of checks, that must pass."""

    each: Each | None = None
    """`package` makes one job for each package, and a list of globs picks some packages by name or folder. The job's
    name must hold `{package}`. This cannot go with the key `package`."""
    package: Text | None = None
    """The one package that the job tests. The job reads it, all that it needs, and the files outside packages."""
    inputs: Globs = ()
    """Globs of further files that the job reads, even if `ignore` names them. With no package, the job reads only these
    and the files outside packages, so a change inside a package does not run it. To read every file, start with
    `**`."""
    paths: Globs = ()
    """A path filter. Alone, the job reads exactly these files, less `ignore`. With a package, it reads nothing outside
    them."""
    plain_files: Globs = ()
    """Globs of further files that the job reads. Unlike in `inputs`, a manifest among them does not bring in its
    package."""
    tests: Globs = ()
    """Globs of the files that the job runs. While one of them is in no package, the job reads the whole tree. With
    `go-packages`, this also says that the job runs no shared script, such as a Makefile's generator."""
    pytest: Switch = False
    """One run of pytest loads the tests of all packages. The job then also reads which of their modules have the same
    name."""
    rest: Switch = False
    """The job reads only what no other job of its `workflow` reads. This needs `workflow`, and cannot go with `package`
    or `each`."""
    checks: Texts = ()
    """The checks that prove the job, where `*` is any text. Each entry must match at least one check, and all that
    match must pass. Default: the job's name."""
    workflow: Workflow | None = None
    """A file in `.github/workflows`; a path is cut to its last part. Its whole run proves the job, or with `checks`,
    those checks of it."""
    reuse_pull_request: Reuse = False
    """Count the pull request's own green run, if the tree that it tested had the same digest. With `auto`, which
    `mergebot init` writes, the job's `workflow` must show that it tests as much there as on a build. `true` is your
    promise that it does."""
    only: Only | None = None
    """With `pull_request`, the job must pass on the pull request, and is not expected of builds. As for GitHub, a skip
    passes there."""
    accept_skipped: Switch = False
    """Count a skipped or neutral check on a build as a pass, and so too a check whose test step was skipped."""
    expires: Duration = DAY
    """How long the job's evidence lasts, passes and failures alike."""
    steps: Texts = ()
    """The names of the steps that the job runs. If one has outside effects, the job is retried only while that step is
    verified."""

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
    """Globs of the files that the step reads. Default: every file that git does not ignore."""
    input_commands: Commands = ()
    """Commands whose output counts as an input, such as `git describe` or `node --version`."""
    outputs: Globs = ()
    """Globs of the files that the step writes. Each must match a file after the run."""
    probe: Command | None = None
    """A shell command that prints the state that the step changes outside the tree."""
    env: Variables = ()
    """The names of the environment variables whose values affect the step."""
    image: Image | None = None
    """The container image that the step pushes, without a tag, such as `ghcr.io/acme/app`. The step finds the full
    reference in `MERGEBOT_IMAGE`."""
    outside_effects: Switch = False
    """The step deploys, publishes or otherwise changes something outside the tree. A `probe` implies this."""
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
    """How long a job's check may take to appear. Time counts only while nothing runs on the build, so a summary check
    can come last."""
    finish: Duration = 2 * 60 * 60.0
    """How long a build may take in all."""


class BudgetConfig(Section):
    """How many retries of failed jobs there may be."""

    author: Count = 20
    """The most retries in an hour for one author's changes."""
    queue: Count = 100
    """The most retries in an hour for one queue."""


class BatchesConfig(Section):
    """Changes that are tested and landed together when runners are short."""

    size: BatchSize = 10
    """The most changes in one batch. 1 turns batching off."""
    through_merge_api: Switch = False
    """Batch even where changes land one by one, as squashes and rebases do. The base then passes through trees that
    were not tested."""


class MethodsConfig(Section):
    """The labels that pick the method for one pull request. With `[]`, no label picks that method."""

    merge: Labels = ("merge-commit",)
    """Labels that ask for a merge commit."""
    squash: Labels = ("merge-squash",)
    """Labels that ask for a squash."""
    rebase: Labels = ("merge-rebase",)
    """Labels that ask for a rebase. Do not add `rebase` if you use Renovate, where it asks for a fresh branch."""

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
    """Where the names of failing tests are found: the JUnit XML in a workflow run's artifacts."""

    artifacts: Texts = ("*junit*", "*test*", "*report*", "*result*")
    """The names of the artifacts to read, in any letter case, where `*` is any text. One that is named exactly as the
    failed check is read too."""
    on_success: Switch = False
    """Read them for a job that passed too, to find tests that passed only on a second try. This costs a request for
    each job and artifact."""


class QuarantineConfig(Section):
    """A job, or some tests, whose failures are waived for a time. It needs `test`, `job` or both."""

    test: Text | None = None
    """The tests, as the ejection comment names them, where `*` is any text. Default: any failure of the job."""
    job: Text | None = None
    """A job's exact name. Default: any job."""
    until: Date
    """The last day, in UTC, such as `2030-01-31`."""
    reason: Text | None = None
    """Why, for whoever reads the config."""

    @model_validator(mode="after")
    def _names_something(self) -> "QuarantineConfig":
        if self.test is None and self.job is None:
            raise ValueError("this puts nothing in quarantine; add `test`, `job` or both")
        return self


class GateConfig(Section):
    """What a change to the control plane needs. That is the workflows, local actions, this file and `CODEOWNERS`."""

    paths: Globs = ()
    """Globs of further files that belong to the control plane. A folder's plain name means all that is in it."""
    solo: Switch = False
    """A writer's label will do in place of an approval, except on someone else's fork."""
    workflow: Workflow = "verify.yml"
    """The file in `.github/workflows` that verifies steps."""
    ignore_artifacts: Texts = ()
    """The names of artifacts that may differ when workflows run twice, where `*` is any text. Test reports, coverage
    and logs need no entry."""


class BotsConfig(Section):
    """The bots that may queue their own pull requests."""

    allow: Logins = ()
    """Their logins, such as `dependabot[bot]` or a machine account's."""
    max_flake_rate: Rate = 0.05
    """A bot's change waits while a job that it needs has a higher flake rate."""


class FreezeConfig(Section):
    """A time in which only hotfixes land: once, or every week."""

    start: Moment
    """When it begins: `2030-12-24 17:00` for once, `Fri 17:00` for every week, or `22:00` for each of `days`."""
    end: Moment
    """When it is over, written like `start`. A date or a day with no time is included whole. A weekly window ends the
    next time that this comes round, so it may cross midnight or the weekend."""
    days: Days = ()
    """The days on which it begins, where `start` is a time alone. Default: every day."""
    zone: Zone = "UTC"
    """An IANA time zone, such as `Europe/Berlin`."""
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
    """The label that puts a pull request in the queue."""
    ready_label: Label = "merge-when-ready"
    """The label that queues a pull request, and stays on through pushes by people with write access. To turn it off,
    give it the same value as `label`."""
    method: AnyMethod | None = None
    """How a change lands. Default: `merge`, or else what the repository allows."""
    method_labels: MethodsConfig = MethodsConfig()
    """The labels that pick another method for one pull request."""
    squash_message: Template | None = None
    """The message of a squash. Its first line is the title. Default: the repository's settings."""
    merge_message: Template | None = None
    """The message of a merge commit. Its first line is the title. Default: the repository's settings."""
    close_issues: Switch = True
    """Close the linked issues that GitHub has left open after a landing."""
    runners: Count = 20
    """How many CI jobs the queue may have going at once."""
    retries: Retries = 1
    """How often a job that fails is run again on the same digest."""
    retry_only_flaky: Switch = False
    """Retry only jobs that have been seen to flake."""
    budget: BudgetConfig = BudgetConfig()
    """How many retries there may be in an hour."""
    override_label: Label = "merge-retry"
    """The label with which a maintainer has a change built although it has failed for good."""
    test_reports: ReportsConfig = ReportsConfig()
    """Where the names of failing tests are found."""
    quarantine: tuple[QuarantineConfig, ...] = ()
    """Jobs and tests whose failures are waived, each until a date."""
    batches: BatchesConfig = BatchesConfig()
    """How changes are batched."""
    patience: Duration = 60 * 60.0
    """Once a change has been queued this long, only a higher priority may pass it."""
    priority_labels: Labels = ("merge-first",)
    """Labels that put a queued change ahead of the rest, the highest first. The last counts as level 1."""
    long_lived: Texts = ()
    """More branches that are never taken for part of a stack, where `*` is any text. This key is read from the default
    branch."""
    freeze: tuple[FreezeConfig, ...] = ()
    """Times in which only hotfixes land."""
    hotfix_label: Label = "hotfix"
    """The label with which a writer lets a queued change land in a freeze."""
    timeouts: TimeoutsConfig = TimeoutsConfig()
    """How long a build waits for CI."""
    gate: GateConfig = GateConfig()
    """What a change to CI's own files, this file or `CODEOWNERS` needs."""
    bots: BotsConfig = BotsConfig()
    """Which bots may queue their own pull requests, and when."""
    ignore: Globs = ()
    """Globs of files that no job reads, unless its `inputs` name them. A change to these alone lands with no build."""
    filtered_out: Globs = ()
    """Globs of files that no workflow's path filter lets through. `mergebot init` writes this. They count as in
    `ignore`, for as long as the filters keep them out."""
    written_for: dict[Workflow, Text] = {}
    """A fingerprint for each workflow's file, which `mergebot init` writes. The jobs of a workflow that has changed
    since are not narrowed."""
    discover: Kinds = USUAL_KINDS
    """The kinds of package to look for. A list replaces the default, and `[]` looks for none."""
    prose: Globs = ()
    """Globs of files outside packages that a package's job does not read, such as a changelog. Other jobs do."""
    packages: dict[Text, PackageConfig] = {}
    """Packages by name, added to those found in manifests."""
    jobs: Annotated[dict[Text, JobConfig], BeforeValidator(_by_name)] = {}
    """What must pass, by name. Default: the branch's required checks."""
    steps: dict[Text, StepConfig] = {}
    """The commands that `mergebot run` caches and `mergebot verify` runs twice, by name."""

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
