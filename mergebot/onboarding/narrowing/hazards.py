"""What in a repository makes it wrong to leave packages out of a test command, or leaves tests that no package has."""

import posixpath
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from mergebot.footprint import globs
from mergebot.footprint.regions import is_within, lineage
from mergebot.onboarding.narrowing.commands import Read, Test, Tool, scripts_in, task_of
from mergebot.onboarding.patch import Obstacle

_JS_TESTS = ("**.test.*[jt]sx?", "**.spec.*[jt]sx?", "**/__tests__/**", "**/tests?/**.*[jt]sx?")
_JVM_TESTS = ("src/**", "**/src/*[tT]est/**")
# The files that show a tool something to run. The other tools run the scripts of packages.
_RUNS = {
    Tool.NX: ("**/project.json",),
    Tool.VITEST: _JS_TESTS,
    Tool.JEST: _JS_TESTS,
    Tool.CARGO: ("**.rs", "!**/vendor/**"),
    Tool.GO: ("**.go", "!**/vendor/**", "!**/testdata/**"),
    Tool.PYTEST: ("**/test_*.py", "**_test.py", "**/tests?.py"),
    Tool.MAVEN: _JVM_TESTS,
    Tool.GRADLE: _JVM_TESTS,
}
_JS_SETTINGS = ("vitest.*", "vite.config.*", "jest.config.*", "package.json")
_PYTHON_SETTINGS = ("pyproject.toml", "setup.cfg", "pytest.ini", "tox.ini", ".coveragerc")
_GRADLE_SETTINGS = ("*.gradle", "*.gradle.kts")
# Each is a file's names, and what in it gives the obstacle.
_HAZARDS: dict[Tool, list[tuple[Sequence[str], str, Obstacle]]] = {
    Tool.TURBO: [(("turbo.json", "turbo.jsonc"), r'"[^"/][^"]*#[^"]*"\s*[,\]]|\.\./', Obstacle.COUPLED)],
    Tool.NX: [(("nx.json", "project.json", "package.json"), r'"implicitDependencies":\s*[\[{]\s*"', Obstacle.COUPLED)],
    Tool.CARGO: [(("config.toml", "config"), r"(?m)^\s*runner\s*=", Obstacle.OPTIONS)],
    Tool.MAVEN: [
        (("pom.xml",), r"<dependenciesToScan|<testSourceDirectory>[^<]*\.\.|<failIfNoTests>true", Obstacle.COUPLED),
        (("pom.xml",), r"(?s)jacoco.*<(?:minimum|maximum)>", Obstacle.COVERAGE),
    ],
    Tool.GRADLE: [(_GRADLE_SETTINGS, r"violationRules|minBound|minValue", Obstacle.COVERAGE)],
}
_SETTINGS = {Tool.VITEST: _JS_SETTINGS, Tool.JEST: _JS_SETTINGS, Tool.PYTEST: _PYTHON_SETTINGS}
_MEASURES = re.compile(
    r"--cov|-cover|coverage run|collectCoverage\W+true|coverage\W+(?:[^}]*\W)?enabled\W+true|jacoco|kover"
)
_FIXTURE = re.compile(r"(?:^|/)(?:src/(?:test|it)|(?:__)?fixtures(?:__)?|testdata)/")
_THRESHOLD = re.compile(r"(?i)threshold|fail[-_]under")
_BUILDS = re.compile(r"\b(?:build|compile|tsup|rollup|webpack|tsc(?!.*--noEmit))\b")


def files_run_by(tool: Tool, folder: str) -> list[str]:
    """As globs."""
    start = f"{globs.escape(folder)}/" if folder else ""
    return [pattern if pattern.startswith("!") else start + pattern for pattern in _RUNS.get(tool, ())]


@dataclass(frozen=True)
class Repository:
    paths: Sequence[str]
    read: Read
    folders: Collection[str]  # of the packages

    def obstacle(self, test: Test, folder: str, later: str) -> Obstacle | None:
        """`later` is the text of all that follows the command in its job."""
        for names, pattern, obstacle in _HAZARDS.get(test.tool, ()):
            if any(re.search(pattern, text) for text in self._texts(names)):
                return obstacle
        settings = "\n".join([test.text, *self._texts(_SETTINGS.get(test.tool, ()), scripts=False)])
        if re.search(r"(?i)codecov|coveralls|sonar", later) or (
            _MEASURES.search(settings) and (_THRESHOLD.search(settings) or re.search("(?i)cov", later))
        ):
            return Obstacle.COVERAGE
        if test.tool is Tool.WORKSPACES and self._builds_as_it_tests(task_of(test)):
            return Obstacle.OUTPUTS
        owners = {self._owner(path) for one in self._named(test, folder) for path in self._run_by(test.tool, one)}
        return None if len(owners - {None}) > 1 else Obstacle.PACKAGES

    def _named(self, test: Test, folder: str) -> list[str]:
        """The folders that the command is given, as in `pytest packages/api`, or else the one that it runs in."""
        words = re.sub(r" -\S+ [^-]\S*", " ", f"{test.text} ").split()[1:] if test.tool is Tool.PYTEST else []
        words += re.findall(r"(?<= )\./\S*", test.text) if test.text.startswith("go test") else []
        paths = (posixpath.normpath(posixpath.join(folder, word.removesuffix("...").rstrip(")"))) for word in words)
        named = ["" if path == "." else path for path in paths]
        return [one for one in named if any(is_within(path, one) for path in self.paths)] or [folder]

    def runs_more_than_packages(self, test: Test, folder: str) -> bool:
        """Such tests may use any package, and no package's job would run them for two changes together."""
        if test.tool is Tool.WORKSPACES:
            at_the_root = scripts_in(folder, self.read).get(task_of(test), "foreach")
            return ("foreach" in test.text and "foreach" not in at_the_root) or any(
                re.search(r"(?i)include-?workspace-?root", one) for one in self._texts((".npmrc", "pnpm-*.yaml"))
            )
        if test.tool is Tool.TURBO:
            return any('"//#' in text for text in self._texts(("turbo.json", "turbo.jsonc")))
        if test.tool is Tool.NX and '"nx": {' in (self.read(posixpath.join(folder, "package.json")) or ""):
            return True
        return any(self._owner(path) is None for path in self._matching(files_run_by(test.tool, folder)))

    def _run_by(self, tool: Tool, folder: str) -> Iterator[str]:
        patterns = ("**/package.json",) if tool in (Tool.WORKSPACES, Tool.TURBO, Tool.NX) else _RUNS[tool]
        return (path for path in self._matching(patterns) if is_within(path, folder))

    def _matching(self, patterns: Sequence[str]) -> Iterator[str]:
        return filter(globs.region(patterns).holds, self.paths)

    def _owner(self, path: str) -> str | None:
        return next((folder for folder in lineage(path) if folder in self.folders), None)

    def _texts(self, names: Sequence[str], *, scripts: bool = True) -> Iterator[str]:
        """Without `scripts`, a package.json leaves them out: they are other commands than the one that is judged."""
        for path in self.paths:
            if any(fnmatchcase(posixpath.basename(path), name) for name in names) and not _FIXTURE.search(path):
                text = self.read(path) or ""
                yield text if scripts else re.sub(r'"scripts"\s*:\s*\{(?:"(?:\\.|[^"\\])*"|[^"}])*\}', "", text)

    def _builds_as_it_tests(self, task: str) -> bool:
        """Then a package's tests may count on those of its dependencies having run."""
        every = (scripts_in(folder, self.read) for folder in self.folders)
        return any(
            _BUILDS.search(scripts.get(f"{hook}{task}", "")) for scripts in every for hook in ("pre", "", "post")
        )
