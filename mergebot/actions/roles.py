"""What a step or a job is for, judged by what it runs. `init` and the engine both ask here.

Whatever is not shown to be something else is a test. A name can raise a doubt, which `init` then reports, but it never
takes a test off builds quietly.
"""

import re
from collections.abc import Iterator
from enum import Enum, auto

from mergebot.actions.expressions import BUILD, EMBEDDED, PULL_REQUEST, Vague, evaluate, holds
from mergebot.actions.rewriting import Rewriter
from mergebot.actions.source import Node
from mergebot.actions.workflows import Step, Workflow, WorkflowJob


class Role(Enum):
    TEST = auto()  # judges the tree
    SUMMARY = auto()  # repeats the results of the jobs that it needs
    PULL_REQUEST_CHECK = auto()  # judges the pull request: its title, its changelog entry
    CHORE = auto()  # labels, comments
    RELEASE = auto()  # changes the world outside
    UNCLEAR = auto()  # may be a test, and may be a deployment


REASONS = {
    Role.RELEASE: "all that it does is publish or deploy",
    Role.CHORE: "it serves the pull request, and tests nothing",
    Role.PULL_REQUEST_CHECK: "it checks the pull request, not the files",
    Role.UNCLEAR: "it may deploy, and may also test. Move its tests to a job of their own",
}


class Kind(Enum):
    """Of a step."""

    IDLE = auto()  # checks out, installs, prints
    WORK = auto()
    PULL_REQUEST = auto()  # reads or writes the pull request, and does nothing else
    PUBLISHING = auto()
    MIXED = auto()  # publishes, and may also test


def _words(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![a-z])(?:{pattern})(?![a-z])", re.IGNORECASE)


_TESTS = r"\w*tests?|testing|mypy|clippy|tox|nox|jest|mocha|rspec|phpunit|playwright|cypress|tsc|e2e"
_RUNS_TESTS = _words(_TESTS)
_TESTING = _words(
    rf"{_TESTS}|ci|\w*lint\w*|\w*checks?|build|compile|verify|validate|types?|\w*fmt|format|unit|integration|specs?|"
    r"coverage|smoke|bench\w*"
)
_RELEASING = _words(r"releas\w+|deploy\w*|publish\w*|ship|promote|mirror|preview")
_CHORES = _words(r"label\w*|review|greet\w*|welcome|assign\w*|triage|stale|backport|auto-?(?:merge|fix)|notify|comment")
_ABOUT_PULL_REQUESTS = _words(
    r"change ?log|changesets?|news|title|description|commit-?lint|commits?|dco|cla|dependency[ _-]review"
)
_PUBLISHING_COMMAND = re.compile(
    r"(?:\b(?:npm|pnpm|yarn|bun|cargo|poetry|uv|hatch|flit|pdm|lerna|changeset|vsce|jsr|pkg-pr-new|gradlew?|make)\b"
    r".*\spublish(?!\w*Local)|\btwine upload|\b(?:docker|podman|git|helm|gem|nuget) push|\bdocker\b.*--push|"
    r"\bgh (?:release (?:create|upload|edit)|pr merge)|\b(?:terraform|tofu|kubectl) apply|\bpulumi up\b|"
    r"\bhelm upgrade|\bsemantic-release|\bgoreleaser release|\baws s3 sync|\bvercel\b.*--prod|\bgh-deploy\b|"
    r"^(?:(?:ba)?sh |python3? |node )?(?:\S*/)?(?:deploy|publish)(?:\.\w+)?(?!\S)|-plugin:deploy\b|"
    r"\b(?:make|just|task|npm|pnpm|yarn|bun|mvnw?|gradlew?|firebase|serverless|sls|cdk|sam|wrangler|fly(?:ctl)?|netlify|"
    r"vercel|gcloud|az|mike|kamal|cap)\b(?!.*\bmigrate\b).*\sdeploy(?![\w/.-]))"
)
_REHEARSAL = re.compile(r"--(?:dry-?run|snapshot)|\blocalhost\b|\b127\.0\.0\.1\b")
_CLUSTER_COMMAND = re.compile(r"\b(?:kubectl|helm|terraform|tofu|aws)\b")
_OWN_CLUSTER = re.compile(r"kind-action|setup-kind|\bkind create|minikube|k3[ds]|microk8s|localstack", re.IGNORECASE)
_PUBLISHING_ACTION = re.compile(
    r"publish|deploy|release(?!s)|gh-pages|github-pages|changesets/action|auto-commit|add-and-commit|"
    r"create-pull-request|github-push|autofix-ci|wrangler-action|vercel-action|actions-netlify"
)
_PULL_REQUEST_ACTION = re.compile(
    r"semantic-pull-request|pr-title|dependency-review|changelog-enforcer|commitlint|required-labels|labeler|"
    r"size-limit-action|compressed-size-action|comment|dependabot/fetch-metadata|auto-assign|auto-?merge|"
    r"auto-approve|first-interaction|claude-code-action|add-labels|remove-labels"
)
_PULL_REQUEST_COMMAND = re.compile(r"\bgh (?:pr|issue) |\bcommitlint\b|\btowncrier check|\bchangeset status")
_MESSAGE = re.compile(r"(?:--body|--title|-b)[ =](?:'[^']*'|\"(?:(?!\$\()[^\"])*\")")
_PULL_REQUEST_SCRIPT = re.compile(r"context\.(?:issue\b|payload\.(?:pull_request|number|before))")
_DESCRIPTION = re.compile(r"pull_request\.(?:title|body|labels|user|milestone|assignees?|html_url)")
IDLE_ACTION = re.compile(
    r"^actions/(?:checkout|cache|(?:up|down)load-)|setup|install|toolchain|cache|login|credentials|download|"
    r"app-token|harden-runner|codecov|coveralls|metadata-action"
)
_IDLE_COMMAND = re.compile(
    r"(?:echo|printf|cd|export|set|mkdir|cp|mv|rm|ls|cat|chmod|true|exit|fi|done|esac|for|sleep|corepack|rustup|"
    r"git (?:config|add|commit|tag|fetch|checkout|remote)|docker (?:login|tag)|npm (?:ci|config)|uv sync|"
    r"pnpm store path|(?:yarn|pip3?|uv) cache dir|(?:pnpm|yarn) config get|go env|"
    r"(?:sudo )?apt(?:-get)?|(?:python3? -m |uv )?(?:pip3?|pipx|npm|pnpm|yarn|bun|gem|cargo|brew) install)\b|"
    r"[\[\]:]|[{}()\"']*$|\w+=(?:\"[^\"]*\"?|'[^']*'?|[^\s\"']*)$"
)
_SIFTS = re.compile(rf"(?:git|grep|jq|sed|awk|test|case)\b|{_IDLE_COMMAND.pattern}")
_ASSERTION = re.compile(r"\bexit [1-9]|^\s*\[ .* \]\s*$|^\s*\[\[ .* \]\]\s*$", re.MULTILINE)
_SERVING = re.compile(r"Post |(?i:upload|comment|install|download|notify|set ?up)\b(?!.*(?:\band\b|&))")
_REPORTING = _words(r"upload|comment|label(?:er)?|notify|notification|slack|deploy|publish|preview|title")
_READS_RESULTS = re.compile(r"needs\.[\w*-]+\.result|tojson\(\s*needs\s*\)", re.IGNORECASE)
_SAVES = re.compile(r"\s*(?:(?:echo|printf|mkdir)\b(?!.*GITHUB_)[^|&;`(]*)?")
_ADDRESS = re.compile(r"https://|URL\b")
_MEETS_CHANGES = {"pull_request", "merge_group", "workflow_call"}
_IN_STEPS = Rewriter(PULL_REQUEST, in_step=True)


def role_of(job: WorkflowJob, workflow: Workflow) -> Role:
    if _is_summary(job, workflow):
        return Role.SUMMARY
    steps = [step for step in every_step(job) if "mergebot" in step.condition or _may_run(step.condition)]
    kinds = {step: kind_of(step, job, workflow) for step in steps}
    work = [step for step, kind in kinds.items() if kind in (Kind.WORK, Kind.MIXED)]
    name = f"{job.id} {job.name}"
    if not work and Kind.PUBLISHING in kinds.values():
        return Role.RELEASE
    if not work and Kind.PULL_REQUEST in kinds.values():
        judges = any(words.search(f"{name} {workflow.title}") for words in (_TESTING, _ABOUT_PULL_REQUESTS))
        return Role.PULL_REQUEST_CHECK if judges and not _CHORES.match(job.id) else Role.CHORE
    if _may_deploy(job, workflow, work):
        return Role.UNCLEAR
    writes = any(one.node["permissions"]["pull-requests"].text == "write" for one in (job, workflow))
    if writes and _CHORES.search(f"{name} {workflow.title}") and not looks_like_a_test(job):
        return Role.CHORE
    return Role.TEST


def may_be_a_test(job: WorkflowJob, workflow: Workflow) -> bool:
    """Whether a build that skips it may have missed something."""
    if role_of(job, workflow) not in (Role.TEST, Role.UNCLEAR):
        return False
    work = [step for step in job.steps if may_test(step, job, workflow)]
    if sounds_like_a_chore(job.name):
        return any(_TESTING.search(f"{step.action} {step.commands}") for step in work)
    return bool(work or job.calls)


def may_test(step: Step, job: WorkflowJob, workflow: Workflow) -> bool:
    """A name excuses only a step in which nothing else speaks of testing."""
    if kind_of(step, job, workflow) not in (Kind.WORK, Kind.MIXED):
        return False
    work = " ".join([step.action, *(one for one in _commands(step.commands) if not _IDLE_COMMAND.match(one))])
    if _TESTING.search(work.replace("coverage", "")) or "--dry-run" in work or _ASSERTION.search(step.commands):
        return True
    return not (sounds_like_a_chore(step.node["name"].text) or _REPORTING.search(step.action))


def may_judge(step: Step) -> bool:
    """Whether its script starts a program that tests, builds or lints. A path with such a word does not."""
    return any(_TESTING.search(" ".join(one.split()[:3])) for one in _commands(step.commands) if not _SIFTS.match(one))


def sounds_like_a_chore(name: str) -> bool:
    """As `Upload test results` does, and `Test the upload` does not."""
    return bool(_SERVING.match(name) or (_REPORTING.search(name) and not _TESTING.search(name)))


def every_step(job: WorkflowJob) -> list[Step]:
    """With the steps of each local composite action in place of the step that uses it."""
    return [inner for step in job.steps for inner in _unfolded(step)]


def _unfolded(step: Step) -> list[Step]:
    if step.composite is None or not ("mergebot" in step.condition or _may_run(step.condition)):
        return [step]
    return [inner for job in step.composite.jobs.values() for inner in every_step(job)]


def _may_run(condition: str) -> bool:
    return any(holds(condition, event) is not False for event in (BUILD, PULL_REQUEST)) or "event" in condition


def _may_deploy(job: WorkflowJob, workflow: Workflow, work: list[Step]) -> bool:
    """It has a deployment's name or environment, and runs something that cannot be told to be a test."""
    name = f"{job.id} {job.name} {job.calls.partition('@')[0].rpartition('/')[2]}"
    if job.calls and "@" not in job.calls:
        return False  # the called jobs speak for themselves
    if re.search("test|check|lint|e2e", name, re.IGNORECASE):
        return False
    trusted = bool(job.node["environment"]) or has_secrets(job.node["env"]) or has_secrets(workflow.node["env"])
    titled = (sounds_like_a_release(workflow.title) or workflow.stem == "cd") and not sounds_like_a_test(name)
    grants = (one.text for holder in (job, workflow) for one in holder.node["permissions"].scalars())
    is_able = trusted or has_secrets(job.node) or any("write" in one for one in grants)
    is_able |= "self-hosted" in job.node["runs-on"].texts or not _MEETS_CHANGES & workflow.events.keys()
    if not (
        job.node["environment"] or "deploy" in name.lower() or (is_able and (titled or sounds_like_a_release(name)))
    ):
        return False
    opaque = [step for step in work if not _TESTING.search(f"{step.action} {step.commands}")]
    opaque = [step for step in opaque if "--dry-run" not in step.commands]
    if len(opaque) == len(work):
        return bool(work or job.calls or job.node["environment"])
    return any(trusted or has_secrets(step.node) for step in opaque)


def kind_of(step: Step, job: WorkflowJob, workflow: Workflow) -> Kind:
    if step.composite:
        return Kind.WORK
    commands = _commands(step.commands)
    if publishes(step, job):
        others = [one for one in commands if not _IDLE_COMMAND.match(one) and not _is_script_call(one, step)]
        pure = all(_publishing(one, job) and not re.search(r"\s(?:test|check|verify|build)\b", one) for one in others)
        return Kind.PUBLISHING if pure else Kind.MIXED
    if _may_publish(step, job):
        return Kind.MIXED
    if _serves_pull_request(step, job, workflow):
        return Kind.PULL_REQUEST
    if step.action:
        return Kind.IDLE if IDLE_ACTION.search(step.action) else Kind.WORK
    idle = all(map(_IDLE_COMMAND.match, commands)) and not _ASSERTION.search(step.commands)
    return Kind.IDLE if idle else Kind.WORK


def _may_publish(step: Step, job: WorkflowJob) -> bool:
    """It is handed secrets, and either its name or a script that it calls speaks of publishing."""
    if not has_secrets(step.node) or not step.commands or _RUNS_TESTS.search(step.commands):
        return False
    name = step.node["name"].text
    is_named = sounds_like_a_release(name) and not sounds_like_a_test(name)
    return is_named or any(_publishing(one, job) for one in _commands(step.called_files))


def _commands(script: str) -> list[str]:
    """Each simple command, roughly."""
    parts = re.split(r"\n|&&|\|\|?|;|\$\(", EMBEDDED.sub("$X", script).replace("\\\n", " "))
    return [re.sub(r"^(?:(?:if|then|else|elif|do|while|!)(?:\s+|$)|[({]\s*)+", "", part.strip()) for part in parts]


def _is_script_call(command: str, step: Step) -> bool:
    """`npm run release` is judged by the script behind it, which follows it in the step's commands."""
    is_expanded = len(step.commands.splitlines()) > len(step.node["run"].text.splitlines())
    return is_expanded and bool(re.match(r"(?:npm|pnpm|yarn|bun) ", command)) and not _TESTING.search(command)


def _publishing(command: str, job: WorkflowJob) -> bool:
    if not _PUBLISHING_COMMAND.search(command) or _REHEARSAL.search(command) or command.startswith(("echo", "printf")):
        return False
    return not (_CLUSTER_COMMAND.search(command) and any(_OWN_CLUSTER.search(one.text) for one in job.node.scalars()))


def publishes(step: Step, job: WorkflowJob) -> bool:
    if step.composite:
        return any(publishes(inner, job) for inner in _unfolded(step) if inner is not step)
    if push_switch(step) or step.action.startswith(("./", "$/")):
        return False
    if IDLE_ACTION.search(step.action) or re.search(r"test|junit|lint|check|\b(?:get|fetch)\b", step.action):
        return False
    inputs = step.node["with"]
    if "true" in (inputs["dry-run"].text, inputs["dry_run"].text) or _REHEARSAL.search(inputs["args"].text):
        return False
    return bool(_PUBLISHING_ACTION.search(step.action)) or any(
        _publishing(one, job) for one in _commands(step.commands)
    )


def push_switch(step: Step) -> Node | None:
    """The input that decides whether an image is pushed once it is built."""
    return step.node["with"]["push"] or None if step.action.startswith("docker/") else None


def _serves_pull_request(step: Step, job: WorkflowJob, workflow: Workflow) -> bool:
    if _PULL_REQUEST_ACTION.search(step.action) or _PULL_REQUEST_SCRIPT.search(step.node["with"]["script"].text):
        return True
    if _RUNS_TESTS.search(f"{step.action} {_MESSAGE.sub('', step.commands)}"):
        return False
    lacking = list(wants(step, job, workflow))
    name = f"{job.id} {job.name} {step.node['name'].text}"
    if lacking and _CHORES.search(name):
        return True
    reads_event = any(re.search(r"pull_request\.|base_ref", one.text) for one in step.node.scalars())
    reads_history = reads_event and re.search(r"(?i)change-?log|changeset|\bgit (?:log|rev-list)", step.commands)
    if (lacking or reads_history) and _ABOUT_PULL_REQUESTS.search(name) and step.action != "actions/checkout":
        return True
    if step.action:
        return False
    described = {line for _, expression, line in lacking if _DESCRIPTION.search(expression)}
    lines = step.commands.replace("\\\n", " ").splitlines()
    about = [line for line in lines if line in described or _PULL_REQUEST_COMMAND.search(line)]
    return bool(about) and all(line in about or all(map(_IDLE_COMMAND.match, _commands(line))) for line in lines)


def wants(step: Step, job: WorkflowJob, workflow: Workflow) -> Iterator[tuple[Node, str, str]]:
    """What a step uses that no build can supply, such as the pull request's number: where, what, and for what."""
    script = step.commands.replace("\\\n", " ")
    lines = [line for line in f"{script}\n{step.called_files}".splitlines() if not only_prints(line)]
    inputs = step.node["with"]
    if not IDLE_ACTION.search(step.action):
        yield from ((node, expression, node.text) for node, expression in blanks(inputs))
        lines += [one.text for one in inputs.scalars()]
    elif step.action == "actions/checkout" and not EMBEDDED.fullmatch(inputs["ref"].text):
        yield from ((node, expression, node.text) for node, expression in blanks(inputs["ref"]))
    for node, expression in blanks(step.node["run"]):
        yield from ((node, expression, line) for line in lines if expression in " ".join(line.split()))
    variables = {**workflow.node["env"].fields, **job.node["env"].fields, **step.node["env"].fields}
    for name, value in variables.items():
        for node, expression in blanks(value):
            users = (line for line in (*lines, step.condition) if re.search(rf"\b{re.escape(name)}\b", line))
            yield from ((node, expression, line) for line in users)
    asks = r"\bgh pr (?:diff|view|checkout)"
    if re.search("pull_request|before|number", script + step.called_files):
        asks += "|GITHUB_EVENT_PATH"
    yield from ((step.node["run"] or step.node, found[0], line) for line in lines if (found := re.search(asks, line)))


def only_saves_for_later(step: Step, job: WorkflowJob, workflow: Workflow) -> bool:
    """Whether it prints into files that are only uploaded, as a pull request's number is for a `workflow_run`."""
    if (
        step.action
        or step not in job.steps
        or not all(map(_SAVES.fullmatch, EMBEDDED.sub("X", step.commands).splitlines()))
    ):
        return False
    later = job.steps[job.steps.index(step) + 1 :]
    others = (one for other in workflow.jobs.values() for one in every_step(other))
    is_read = any("download" in f"{one.action} {one.commands}" for one in others)
    return bool(later) and all("upload-artifact" in one.action for one in later) and not is_read


def only_prints(line: str) -> bool:
    rest = EMBEDDED.sub("", line).replace("$GITHUB_STEP_SUMMARY", "\0")
    return bool(re.fullmatch(r"\s*(?:#.*|(?:echo|printf)\b[^|&;>`(]*(?:>>\s*\"?\0\"?)?\s*)", rest))


def blanks(*nodes: Node, rewriter: Rewriter = _IN_STEPS) -> Iterator[tuple[Node, str]]:
    """The expressions that stay empty on a build even once they are rewritten."""
    for scalar in (scalar for node in nodes for scalar in node.scalars()):
        for expression in EMBEDDED.findall(scalar.text):
            if evaluate(rewriter.value(expression), BUILD) is Vague.ABSENT:
                yield scalar, " ".join(expression.split())


def sounds_like_a_test(name: str) -> bool:
    return bool(_TESTING.search(name))


def sounds_like_a_release(name: str) -> bool:
    return bool(_RELEASING.search(name))


def looks_like_a_test(job: WorkflowJob) -> bool:
    """By its name or by its commands."""
    return sounds_like_a_test(f"{job.id} {job.name}") or any(_RUNS_TESTS.search(step.commands) for step in job.steps)


def visits_a_deployment(step: Step, job: WorkflowJob) -> bool:
    """Whether it may test what was deployed before it, at an address."""
    texts = (one.text for node in (step.node, job.node["env"]) for one in node.scalars())
    return bool(_RUNS_TESTS.search(f"{step.action} {step.commands}")) and any(_ADDRESS.search(one) for one in texts)


def has_secrets(node: Node) -> bool:
    return "secrets" in node or any("secrets." in one.text for one in node.scalars())


def reads_results(job: WorkflowJob) -> bool:
    return any(_READS_RESULTS.search(scalar.text) for scalar in job.node.scalars())


def _is_summary(job: WorkflowJob, workflow: Workflow) -> bool:
    def only_reports(step: Step) -> bool:
        commands = _commands(step.commands)
        if step.action:
            return step.action == "actions/checkout" or any(_READS_RESULTS.search(s.text) for s in step.node.scalars())
        return all(
            re.match(r"(?:echo|printf|exit|true|false|fi|done|for|jq|test|set)\b|[\[:{}]|$", c) for c in commands
        )

    for_merged_code = holds(job.condition, PULL_REQUEST) is False and "failure()" not in job.condition
    if not job.needs or job.calls or for_merged_code or job.node["outputs"] or job.node["environment"]:
        return False
    checks_out = any(step.action == "actions/checkout" for step in job.steps)
    if (checks_out and not reads_results(job)) or any(publishes(step, job) for step in job.steps):
        return False
    return all(only_reports(step) and not _serves_pull_request(step, job, workflow) for step in job.steps)
