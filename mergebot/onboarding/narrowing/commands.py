"""What one command is to narrowing."""

import json
import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum, StrEnum, auto

from mergebot.actions.makefiles import script_of
from mergebot.onboarding.narrowing.shell import commands_in
from mergebot.onboarding.patch import Obstacle

Read = Callable[[str], str | None]  # a file's text, by its path


class Tool(StrEnum):
    """Each is a `narrow_` function of the script."""

    WORKSPACES = auto()
    """`pnpm -r test`, `npm test --workspaces`, `yarn workspaces run` or `foreach`: the script runs in the other
    workspaces. So does one named for linting or checking, but never `build`."""
    TURBO = auto()  # `turbo run`: spared packages are excluded, though it still builds what the others depend on
    NX = auto()  # `nx run-many`: spared packages are excluded, though it still builds what the others depend on
    VITEST = auto()  # `vitest`: it is given the paths of all but the spared folders
    JEST = auto()  # `jest`: it is given the paths of all but the spared folders
    CARGO = auto()
    """`cargo test`: spared crates are excluded if `cargo tree` shows that no feature changes. Otherwise they are built,
    and their tests are not run. Each crate's job reads every `Cargo.toml` and `Cargo.lock`."""
    GO = auto()  # `go test`: spared packages are taken out of its patterns, also in a loop over modules
    PYTEST = auto()
    """`pytest`: the spared folders are ignored. A change that gives two test folders a module of the same name runs
    every package, since pytest may not load both."""
    MAVEN = auto()  # `mvn`: every module is built, and the tests of the spared ones are not run
    GRADLE = auto()  # `gradle`: every project is built, and the tests of the spared ones are not run


class Reach(Enum):
    """Of a command that is not narrowed."""

    NOTHING = auto()  # it installs or prints
    PACKAGES = auto()  # it judges each package by itself and what it needs, so the packages' jobs cover it
    TREE = auto()


@dataclass(frozen=True)
class Test:
    tool: Tool
    text: str  # the command, with what stands behind it
    obstacle: Obstacle | None = None


Meaning = Test | Reach

_LAUNCHER = (
    r"(?:(?:npx|(?:pnpm|yarn)(?: exec| run)?|(?:uv|poetry|pdm|pipenv) run)"
    r"(?: --[\w=-]+| --(?:extra|group|python) \S+)* )?"
    r"(?:\S*/\.?bin/)?(?:(?:python[\d.]*|coverage run) -m )?"
)
_CHECKING = r"(?:test|lint|type-?check|check|e2e)[\w:.-]*"
_TASK, _FLAGS = r" (\w[\w:.-]*)", r"(?: -[\w=-]+)*"
_RECURSIVE = re.compile(
    rf"pnpm(?=.* (?:-r|--recursive|--filter[ =]\S*\*))(?: run| --filter[ =]\S+| -[\w=-]+)*+{_TASK}.*|"
    rf"npm(?=.* (?:--workspaces|-ws)(?: |$)){_FLAGS}(?: run(?:-script)?)?+{_FLAGS}{_TASK}{_FLAGS}(?: -- .*)?|"
    rf"yarn workspaces (?:foreach{_FLAGS}(?: run)?+|run){_TASK}.*"
)
# Each tool's command, and the arguments with which it cannot be narrowed.
_TESTS = {
    Tool.TURBO: (rf"{_LAUNCHER}turbo(?=.* {_CHECKING})", r" --(?: |$)|--affected|[\[#]|--filter[ =](?!\S*\*)|-F\b"),
    Tool.NX: (rf"{_LAUNCHER}nx run-many(?=.*[ =,]{_CHECKING})", r" --(?: |$)|--exclude|--projects| -p\b"),
    Tool.VITEST: (rf"{_LAUNCHER}vitest(?: run)?", r" --(?: |$)|--(?:changed|shard|merge-reports|dir)"),
    Tool.JEST: (
        rf"{_LAUNCHER}jest",
        r" --(?: |$)| -o\b|--(?:onlyChanged|changedSince|shard|testPath|findRel|runTests)",
    ),
    Tool.CARGO: (r"cargo(?: \+\S+)? test", r" -p|--(?:package|manifest-path|no-run)"),
    Tool.GO: (r"go test", r" -(?:[cCo]|args|fuzz)\b"),
    Tool.PYTEST: (rf"{_LAUNCHER}py\.?test", r" --(?: |$)|--(?:pyargs|splits|shard|testmon)"),
    Tool.MAVEN: (
        r"(?:mvn|\./mvnw)(?=.* (?:test|package|verify|install)(?: |$))",
        r" -pl\b|--projects|-D(?:skipTests|maven\.test\.skip|(?:it\.)?test=)|excludesFile|[fF]ailIfNo",
    ),
    Tool.GRADLE: (
        r"(?:gradle|\./gradlew)(?=.*(?<! -x) (?:test|check|build|\w+Tests?)(?: |$))",
        r" -x test\b|--tests| --(?: |$)",
    ),
}
_TAKES_A_VALUE = re.compile(
    r"-[ctw]|--(?:config|project|reporters?|environment|env|pool|max-?[wW]orkers|retry|test-?[tT]imeout|selectProjects)"
)
_BY_PACKAGE = re.compile(
    rf"cargo(?: \+\S+)? (?:build|check|clippy|fmt)\b|go (?:build|vet)\b|"
    rf"{_LAUNCHER}(?:turbo|nx run-many|nx affected\S*) (?!.*//#)"
)
_SETS_UP = re.compile(
    r"(?:echo|printf|cd|pushd|popd|export|set|mkdir|ls|tee|true|exit|fi|done|for|read|dirname|corepack|rustup|"
    r"chmod|git config|go (?:list|env|version|mod download)|cargo fetch|npm ci|uv (?:sync|venv|python)|"
    r"find(?!.* -(?:exec|ok))|(?:source|\.) \S*activate|\S+ --version|python3? -m venv|(?:sudo )?apt(?:-get)?|"
    r"(?:python3? -m |uv )?(?:pip3?|pipx|poetry|pdm|npm|pnpm|yarn|brew|choco) i(?:nstall)?)(?: |$)|yarn(?: --\S+)*$"
)
_ASKS = re.compile(
    r"(?:\$\(|`)(?!go (?:list|env)|pnpm store path|\w+ cache dir|find |dirname |pwd|ls |git ls-files)[^)`]+[)`]"
)
_SCRIPT = re.compile(r"(npm|pnpm|yarn) (?:run(?:-script)? )?([\w:.-]+)(.*)")
_PLAIN_SCRIPT = re.compile(r"(?:npm|pnpm|yarn) [\w :=@./-]+")  # as the script's `narrow_workspaces` has it


def meanings(words: Sequence[str], folder: str, read: Read) -> list[Meaning]:
    """Of a command that runs in `folder`. It has several where it stands for several, but at most one is a test."""
    text = " ".join(words)
    called = _SCRIPT.fullmatch(text)
    if called and not _RECURSIVE.fullmatch(text) and called[2] in (scripts := scripts_in(folder, read)):
        return list(_of_script(called, scripts))
    if words[0] == "make":
        return list(_of_make(words[1:], read(posixpath.join(folder, "Makefile")) or ""))
    return [_meaning(text)]


def scripts_in(folder: str, read: Read) -> dict[str, str]:
    try:
        scripts = json.loads(read(posixpath.join(folder, "package.json")) or "")["scripts"]
        return {name: str(script) for name, script in scripts.items()}
    except (ValueError, LookupError, TypeError, AttributeError):
        return {}


def task_of(test: Test) -> str:
    """The script that a command runs in each workspace."""
    found = _RECURSIVE.fullmatch(test.text)
    return next(filter(None, found.groups())) if found else ""


def only_checks(test: Test) -> bool:
    """Whether no task that it names is there to make something."""
    tasks = re.split(r"[ ,=]", re.split(r"\b(?:turbo|run-many)(?: run)?\b", test.text)[-1])
    return all(re.fullmatch(rf"{_CHECKING}|-.*|\d*|.*\*.*", task) for task in tasks)


def _meaning(text: str) -> Meaning:
    if _SETS_UP.match(text) and not _ASKS.search(text):
        return Reach.NOTHING
    if recursive := _RECURSIVE.fullmatch(text):
        task = next(filter(None, recursive.groups()))
        if task == "exec" or re.search(
            r"workspace-root| -w\b|--(?:since|from|workspace=)|\[|--filter[ =](?!\S*\*)", text
        ):
            return Reach.TREE
        return Test(Tool.WORKSPACES, text) if re.fullmatch(_CHECKING, task) else Reach.PACKAGES
    for tool, (command, refused) in _TESTS.items():
        if found := re.match(rf"{command}(?= |$)", text):
            rest = text[found.end() :]
            selects = tool in (Tool.VITEST, Tool.JEST) and _names_files(rest.split())
            return Test(tool, text, Obstacle.OPTIONS if selects or re.search(refused, rest) else None)
    return Reach.PACKAGES if _BY_PACKAGE.match(text) else Reach.TREE


def _names_files(arguments: Sequence[str]) -> bool:
    """The script's paths would add to those that are given, and not take from them."""
    pairs = zip(["", *arguments], arguments, strict=False)
    return any(not word.startswith("-") and not _TAKES_A_VALUE.fullmatch(before) for before, word in pairs)


def _of_script(called: re.Match[str], scripts: dict[str, str]) -> Iterator[Meaning]:
    """Arguments go to a script's last command, so only that one can be narrowed."""
    runner, name, arguments = called.groups()
    if runner == "npm":
        own, _, passed = f"{arguments} ".partition(" -- ")
        if re.search(r" (?:-w|--workspace|--prefix)", own):
            yield Reach.TREE
            return
        arguments = f" {passed}".rstrip()
    hooks = [scripts[hook] for hook in (f"pre{name}", f"post{name}") if hook in scripts]
    *before, last = _in_script("\n".join([*hooks, scripts[name] + arguments])) or [Reach.NOTHING]
    yield from (Reach.TREE if isinstance(one, Test) else one for one in before)
    if isinstance(last, Test) and not last.obstacle:
        is_plain = not (hooks or called[3]) and _PLAIN_SCRIPT.fullmatch(scripts[name])
        ends_plainly = not re.search(r"[;)<>#]|\|\||\bcd\b", scripts[name])
        if not (is_plain if last.tool is Tool.WORKSPACES else ends_plainly and last.tool not in _NOT_BEHIND_SCRIPTS):
            last = replace(last, obstacle=Obstacle.OPTIONS)
    yield last


_NOT_BEHIND_SCRIPTS = (Tool.PYTEST, Tool.MAVEN, Tool.GRADLE)


def _of_make(arguments: Sequence[str], makefile: str) -> Iterator[Meaning]:
    """The script can stand in for `go` and `cargo` on the path, and so reach them in any recipe."""
    targets = [word for word in arguments if "=" not in word and not re.fullmatch(r"-j?\d*[ks]?|\d+", word)]
    script = script_of(makefile, targets) if targets else None
    found = [Reach.TREE] if script is None else _in_script(script)
    tests = [one for one in found if isinstance(one, Test)]
    yield from (one for one in found if isinstance(one, Reach))
    # A target such as `build` may call `go test` only to compile.
    if len({one.tool for one in tests}) > 1 or (tests and not re.search("test|unit|check|ci|all", " ".join(targets))):
        yield Reach.TREE
    elif tests:
        is_reached = tests[0].tool in (Tool.GO, Tool.CARGO) and not any(one.obstacle for one in tests)
        yield Test(tests[0].tool, script or "", None if is_reached else Obstacle.OPTIONS)


def _in_script(script: str) -> list[Meaning]:
    commands = commands_in(script)
    return [Reach.TREE] if commands is None else [_meaning(" ".join(one.words)) for one in commands]
