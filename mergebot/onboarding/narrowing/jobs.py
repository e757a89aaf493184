"""Which jobs test only the planned packages on builds, the edits that make them, and why the others do not."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.resources import files

from mergebot.actions import roles
from mergebot.actions.expressions import BUILD, IS_BUILD, holds
from mergebot.actions.filters import is_aside
from mergebot.actions.guards import NARROWING, SCRIPT
from mergebot.actions.roles import Kind, Role
from mergebot.actions.source import Edit, Node, replacing, scalar
from mergebot.actions.workflows import Step, Workflow, WorkflowJob, with_called
from mergebot.onboarding.affected import affected_tool
from mergebot.onboarding.editing import Change
from mergebot.onboarding.narrowing.commands import Reach, Read, Test, Tool, meanings, only_checks
from mergebot.onboarding.narrowing.hazards import Repository, files_run_by
from mergebot.onboarding.narrowing.shell import commands_in
from mergebot.onboarding.patch import Obstacle, Patched, PerPackage, Place

_PARTS = {
    Tool.TURBO: ("tasks",),
    Tool.NX: ("tasks",),
    Tool.VITEST: ("files",),
    Tool.JEST: ("files",),
    Tool.CARGO: ("make", "cargo"),
    Tool.GO: ("make", "go"),
}
_IN_ANY_FOLDER = (Tool.GO, Tool.CARGO, Tool.PYTEST)
_FEATURES = ("**/Cargo.toml", "**/Cargo.lock")  # any crate can turn on a feature of what another one uses


@dataclass(frozen=True)
class _Found:
    """A test command in a job."""

    test: Test
    step: Step
    start: int  # in the step's script
    folder: str | None  # where it runs, if that can be told


@dataclass(frozen=True)
class _Job:
    workflow: Workflow
    job: WorkflowJob
    work: Sequence[_Found | Reach]  # in order

    @property
    def tests(self) -> list[_Found]:
        return [one for one in self.work if isinstance(one, _Found)]


def discoveries(patched: Patched, directories: Mapping[str, str]) -> list[str]:
    """The kinds of `discover`, beyond the default ones, that the test commands call for."""
    kinds = set()
    for found in (found for job in _jobs(patched) for found in job.tests if not found.test.obstacle):
        if found.test.tool in (Tool.MAVEN, Tool.GRADLE):
            kinds.add(found.test.tool.value)
        elif found.test.tool is Tool.GO and _tests_one_module(found, patched.scripts.read):
            # Beside other packages, a module in a folder of its own is narrow already.
            kinds |= {"go-packages"} if not found.folder or len(directories) < 2 else set()
    return sorted(kinds)


def _tests_one_module(found: _Found, read: Read) -> bool:
    if found.folder is None or re.search(r"\bcd ", found.test.text):
        return False
    has = {name for name in ("go.mod", "go.work") if read(posixpath.join(found.folder, name)) is not None}
    return has == {"go.mod"}


def narrow(patched: Patched, paths: Sequence[str], directories: Mapping[str, str]) -> Patched:
    """`paths` are the repository's files, and `directories` has each package's folder."""
    repository = Repository(paths, patched.scripts.read, set(directories.values()) - {""})
    roots = (patched.workflows[path] for path in patched.testing)
    starters = Counter(one.path for root in roots for one in with_called(root, patched.workflows))
    per_package: dict[Place, PerPackage] = {}
    unnarrowed: dict[Place, Obstacle] = {}
    changes, tools, only_affected = list[Change](), set[Tool](), set[Place]()
    for job in _jobs(patched):
        place = (job.workflow.path, job.job.id)
        shared = Obstacle.SHARED if starters[job.workflow.path] > 1 else None
        obstacles = {found: _obstacle(job, found, repository) or shared for found in job.tests}
        free = [found for found, obstacle in obstacles.items() if not obstacle]
        changes += (Change(job.workflow.path, edit) for edit in _edits(job, free))
        if not free and affected_tool(job.job) and not _judges_the_tree(job):
            only_affected.add(place)
        if not free:
            unnarrowed[place] = next(filter(None, obstacles.values()), Obstacle.UNKNOWN)
            continue
        beyond = (repository.runs_more_than_packages(found.test, found.folder or "") for found in free)
        whole = len(free) < len(job.tests) or Reach.TREE in job.work or any(beyond)
        tests = (pattern for found in free for pattern in files_run_by(found.test.tool, found.folder or ""))
        per_package[place] = PerPackage(
            name=_name(job),
            whole=whole,
            tests=() if whole else list(dict.fromkeys(tests)),
            files=_FEATURES if any(found.test.tool is Tool.CARGO for found in free) else (),
            pytest=any(found.test.tool is Tool.PYTEST for found in free),
            remark=f"On builds, `{job.job.id}` tests only the packages in the plan. {SCRIPT} knows this job by name.",
        )
        tools |= {found.test.tool for found in free}
    narrowed = patched.writing({**patched.applying(changes), SCRIPT: _script(tools) if tools else None})
    return replace(narrowed, per_package=per_package, unnarrowed=unnarrowed, only_affected=only_affected)


def _judges_the_tree(job: _Job) -> bool:
    return Reach.TREE in job.work or any("--affected" not in found.test.text for found in job.tests)


def _name(job: _Job) -> str:
    """It stands in an expression and in a shell's quotes."""
    return re.sub(r"[^\w. -]", "_", f"{job.job.id} of {job.workflow.file}", flags=re.ASCII) + " ({package})"


def _script(tools: set[Tool]) -> str:
    parts = sorted({part for tool in tools for part in _PARTS.get(tool, (tool.value,))})
    folder = files(__package__) / "script"
    return "\n".join((folder / f"{part}.sh").read_text() for part in ("start", *parts, "end"))


def _jobs(patched: Patched) -> Iterator[_Job]:
    roots = (patched.workflows[path] for path in patched.testing)
    for workflow in {one.path: one for root in roots for one in with_called(root, patched.workflows)}.values():
        for job in workflow.jobs.values():
            if job.steps and holds(job.condition, BUILD) is not False and roles.role_of(job, workflow) is Role.TEST:
                work = (one for step in job.steps for one in _work(step, job, workflow, patched.scripts.read))
                yield _Job(workflow, job, list(work))


def _work(step: Step, job: WorkflowJob, workflow: Workflow, read: Read) -> Iterator[_Found | Reach]:
    if is_aside(step):
        return
    if step.composite:
        inner = (one for action in step.composite.jobs.values() for one in action.steps)
        work = (one for inner_step in inner for one in _work(inner_step, job, workflow, read))
        yield from (Reach.TREE if isinstance(one, _Found) else one for one in work)
        return
    script = NARROWING.sub("", step.node["run"].text)
    commands = commands_in(script)
    if not commands:
        is_idle = step.action and "download" not in step.action and roles.kind_of(step, job, workflow) is Kind.IDLE
        yield Reach.NOTHING if is_idle else Reach.TREE
        return
    folder: str | None = _setting("working-directory", step, job, workflow)
    for command in commands:
        if command.words[0] in ("cd", "pushd", "popd"):
            is_plain = folder is not None and command is commands[0] and not script[: command.start].strip()
            folder = posixpath.join(folder or "", *command.words[1:]) if is_plain else None
        folder = _in_the_repository(folder)
        for one in meanings(command.words, folder or "", (lambda _: None) if folder is None else read):
            yield _Found(one, step, command.start, folder) if isinstance(one, Test) else one


def _in_the_repository(folder: str | None) -> str | None:
    if folder is None or re.search(r"[$*`~]|^/|\.\.", folder):
        return None
    return "" if posixpath.normpath(folder) == "." else posixpath.normpath(folder)


def _setting(key: str, step: Step, job: WorkflowJob, workflow: Workflow) -> str:
    places = (step.node, job.node["defaults"]["run"], workflow.node["defaults"]["run"])
    return next((place[key].text for place in places if place[key]), "")


def _obstacle(job: _Job, found: _Found, repository: Repository) -> Obstacle | None:
    step, test = found.step, found.test
    shell = _setting("shell", step, job.job, job.workflow)
    if not re.match(r"(?:ba)?sh\b|$", shell) or "windows" in job.job.node["runs-on"].text.lower().partition("$")[0]:
        return Obstacle.SHELL
    if re.fullmatch(r"[^|!]*== '[wW]indows[^|]*", step.condition):
        return Obstacle.SHELL
    if not _has_the_script(job.job):
        return Obstacle.CHECKOUT
    if step.node.shared or job.job.node["steps"].shared:
        return Obstacle.SHARED
    if test.obstacle:
        return test.obstacle
    if "${{" in _setting("working-directory", step, job.job, job.workflow) or re.search(
        r" \S*?(?<![=,])\$\{\{ *matrix\.(?:pack|mod|dir|proj|crate|path)", test.text
    ):
        return Obstacle.OPTIONS
    if found.folder is None and test.tool not in _IN_ANY_FOLDER:
        return Obstacle.OPTIONS
    following = job.job.steps[job.job.steps.index(step) + 1 :]
    if test.tool in (Tool.TURBO, Tool.NX) and not only_checks(test):
        after = job.work[job.work.index(found) + 1 :]
        if Reach.TREE in after or any(re.search("upload-artifact|cache/save", one.action) for one in following):
            return Obstacle.OUTPUTS
    rest_of_step = NARROWING.sub("", step.node["run"].text)[found.start :].partition("\n")[2]
    steps = (one for one in following if holds(one.condition, BUILD) is not False and not _other_leg(one, step))
    later = [rest_of_step, *(f"{one.commands} {one.action} {one.node['with'].plain()}" for one in steps)]
    return repository.obstacle(test, found.folder or "", "\n".join(later))


def _has_the_script(job: WorkflowJob) -> bool:
    """Whether the workspace's root holds the whole commit under test."""
    checkouts = (one for one in roles.every_step(job) if one.action == "actions/checkout")
    at_the_root = [one.node["with"] for one in checkouts if one.node["with"]["path"].text in ("", ".")]
    return bool(at_the_root) and not any(
        given["sparse-checkout"] or re.search(r"base|before|^[^$]+$", given["ref"].text + given["repository"].text)
        for given in at_the_root
    )


def _other_leg(one: Step, step: Step) -> bool:
    """Whether a later step is for the leg of a matrix that this one's `if:` leaves out in so many words."""
    return bool(one.condition) and f"!({one.condition})" in step.condition and "||" not in step.condition


def _edits(job: _Job, free: Sequence[_Found]) -> Iterator[Edit]:
    """No other event's command changes, and nothing in the expression comes from the plan."""
    is_linux = re.fullmatch(r"(?:ubuntu|macos)-[\w.-]+", job.job.node["runs-on"].text)
    when = IS_BUILD if is_linux else f"{IS_BUILD} && runner.os != 'Windows'"
    call = f'sh "$GITHUB_WORKSPACE/{SCRIPT}"'
    for step in job.job.steps:  # an earlier `init` may have narrowed one that is no longer free
        run = step.node["run"]
        added = {
            found.start: f"""${{{{ {when} && '{call} {found.test.tool} "{_name(job)}"' || '' }}}} """
            for found in free
            if found.step is step
        }
        if (text := _inserting(NARROWING.sub("", run.text), added)) != run.text:
            yield replacing(run, _written(job.workflow, run, added) or scalar(text, flow=True))


def _inserting(text: str, added: Mapping[int, str]) -> str:
    for at in sorted(added, reverse=True):
        text = text[:at] + added[at] + text[at:]
    return text


def _written(workflow: Workflow, run: Node, added: Mapping[int, str]) -> str | None:
    """The scalar as it is written, with the additions. Without quotes, it differs from its text only in white space."""
    source = NARROWING.sub("", workflow.text[run.start : run.end].replace("\r\n", "\n"))
    line = workflow.text[workflow.text.rfind("\n", 0, run.start) + 1 : run.start]
    if source[0] in "'\"" or re.search(r"[{\[,]", line):
        return None
    body = source.index("\n") if source[0] in "|>" else 0
    places = [at for at in range(body, len(source)) if not source[at].isspace()]
    text = NARROWING.sub("", run.text)
    return _inserting(source, {places[len("".join(text[:at].split()))]: new for at, new in added.items()})
