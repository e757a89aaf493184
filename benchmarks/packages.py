"""Compare the packages and edges that mergebot finds with those of each ecosystem's own tool.

    python benchmarks/packages.py CLONE...

Each clone must be a clean checkout. The tools install nothing and run none of its code. `pnpm` must be on the path
for a pnpm workspace, and `go` for a Go module. The exit status is 1 if a tool knows a package or an edge that
mergebot does not. With no clone, this times discovery on generated workspaces instead.
"""

import json
import os
import subprocess
import sys
import time
import tomllib
from collections.abc import Callable, Iterable, Sequence
from fnmatch import translate
from pathlib import Path
from re import compile as regex
from typing import Any, TypeVar

import yaml

from mergebot.config.values import KINDS, USUAL_KINDS
from mergebot.footprint.ecosystems import discover, manifests
from mergebot.footprint.model import Found, Package
from mergebot.footprint.regions import lineage

T = TypeVar("T")
Graph = dict[str, set[str]]  # for each member's folder, the folders of the members that it needs

NPM_KINDS = ("dependencies", "devDependencies", "peerDependencies", "optionalDependencies")


class Manifests:
    """A tree's manifests in memory, so that timings leave git out. None stands for a link."""

    def __init__(self, contents: dict[str, bytes | None]) -> None:
        self.contents = dict(sorted(contents.items()))
        self.remembered: dict[tuple[str, object], Any] = {}

    def named(self, *names: str) -> Sequence[str]:
        pattern = regex("|".join(map(translate, names)))
        return [path for path in self.contents if pattern.match(path.rpartition("/")[2])]

    def exists(self, path: str) -> bool:
        return path in self.contents or bool(self.names_in(path))

    def names_in(self, folder: str) -> Sequence[str]:
        inside = (path.removeprefix(f"{folder}/") for path in self.contents if path.startswith(f"{folder}/"))
        return sorted({path.partition("/")[0] for path in inside})

    def parsed(self, path: str, parser: Callable[[bytes], T]) -> T | None:
        if (content := self.contents.get(path)) is None:
            return None
        if (path, parser) not in self.remembered:
            self.remembered[path, parser] = parser(content)
        result: T = self.remembered[path, parser]
        return result


def run(clone: Path, *command: str) -> str:
    return subprocess.run(command, cwd=clone, check=True, stdout=subprocess.PIPE, text=True).stdout


def manifests_of(clone: Path) -> Manifests:
    tracked = Manifests(dict.fromkeys(run(clone, "git", "ls-files", "-z").split("\0")))
    paths = [
        path
        for path in tracked.named(*manifests(KINDS), "*.kt", "*.groovy", "*.java")
        if not (clone / path).is_symlink()
    ]
    return Manifests(tracked.contents | {path: (clone / path).read_bytes() for path in paths})


def ask_cargo(clone: Path) -> Graph:
    metadata = json.loads(run(clone, "cargo", "metadata", "--no-deps", "--offline", "--format-version=1"))
    return {
        os.path.relpath(Path(crate["manifest_path"]).parent, clone): {
            os.path.relpath(dependency["path"], clone) for dependency in crate["dependencies"] if "path" in dependency
        }
        for crate in metadata["packages"]
    }


def ask_pnpm(clone: Path) -> Graph:
    """Members as pnpm lists them, and edges as it resolved them into the lock file."""
    members = json.loads(run(clone, "pnpm", "list", "--recursive", "--depth=-1", "--json"))
    documents = yaml.safe_load_all((clone / "pnpm-lock.yaml").read_text())
    importers = list(documents)[-1]["importers"]
    graph: Graph = {}
    for folder in (os.path.relpath(member["path"], clone) for member in members):
        versions = [entry["version"] for kind in NPM_KINDS for entry in importers[folder].get(kind, {}).values()]
        graph[folder] = {os.path.normpath(f"{folder}/{link[5:]}") for link in versions if link.startswith("link:")}
    return graph


def ask_npm(clone: Path) -> Graph:
    nodes = json.loads(run(clone, "npm", "query", ".workspace", "--package-lock-only", "--ignore-scripts"))
    folders = {node["location"]: node["location"] for node in nodes}
    links = json.loads((clone / "package-lock.json").read_text())["packages"]
    folders |= {location: entry["resolved"] for location, entry in links.items() if entry.get("link")}
    return {node["location"]: {folders[to] for to in node["to"] if to in folders} for node in nodes}


def ask_uv(clone: Path) -> Graph:
    """Members and edges as uv resolved them into the lock file."""
    packages = tomllib.loads((clone / "uv.lock").read_text())["package"]
    folders = {package["name"]: package["source"].get("editable") for package in packages}
    graph: Graph = {}
    for package in packages:
        if folder := folders[package["name"]]:
            groups = (*package.get("optional-dependencies", {}).values(), *package.get("dev-dependencies", {}).values())
            needs = (folders[need["name"]] for group in (package.get("dependencies", []), *groups) for need in group)
            graph[folder] = set(filter(None, needs))
    return graph


def check_go(clone: Path, found: Found) -> bool:
    """`go list` sees one platform and one set of tags at a time, so it is asked about several."""
    sources = run(clone, "git", "grep", "-h", "^//go:build\\|^package ", "--", "*.go")
    words = {word for line in sources.splitlines() if line.startswith("//") for word in regex(r"\w+").findall(line)}
    platforms = set(regex(r"\w+").findall(run(clone, "go", "tool", "dist", "list")))
    listed = []
    for system in ("linux", "darwin", "windows"):
        for tags in ("", ",".join(sorted(words - platforms - {"ignore"}))):
            fields = "-json=ImportPath,Dir,Imports,TestImports,XTestImports,EmbedFiles"
            printed = run(
                clone,
                "env",
                f"GOOS={system}",
                "GOPROXY=off",
                "GOTOOLCHAIN=local",
                "go",
                "list",
                "-e",
                f"-tags={tags}",
                fields,
                "./...",
            )
            listed += json.loads("[" + printed.replace("\n}\n{", "},{") + "]")
    folders = {one["ImportPath"]: os.path.relpath(one["Dir"], clone) for one in listed}

    def theirs(*keys: str) -> set[str]:
        pairs = ((one["ImportPath"], name) for one in listed for key in keys for name in one.get(key, ()))
        return {f"{folders[user]} -> {folders[name]}" for user, name in pairs if name in folders and name != user}

    def ours(packages: Iterable[Package]) -> set[str]:
        pairs = ((one.directory, need) for one in packages for need in one.needs if need != one.directory)
        return {f"{user or '.'} -> {need or '.'}" for user, need in pairs}

    packages = [one for one in found.packages if (one.ecosystem, one.workspace) == ("go-packages", "")]
    reads = {one.name: one.reads for one in packages}
    embedded = {
        (one["ImportPath"], os.path.normpath(f"{folders[one['ImportPath']]}/{name}"))
        for one in listed
        for name in one.get("EmbedFiles", ())
    }
    covered = {path for name, path in embedded if not reads.get(name, frozenset()).isdisjoint(lineage(path))}
    print("  against go list")
    return all(
        [
            compare("packages", set(reads), set(folders)),
            compare("edges", ours(packages), theirs("Imports")),
            compare(
                "edges of tests",
                ours(one.tests for one in packages if one.tests),
                theirs("TestImports", "XTestImports"),
            ),
            compare("embedded files", covered, {path for _, path in embedded}),
        ]
    )


TOOLS = (
    ("uv.lock", "python", "uv.lock", ask_uv),
    ("Cargo.toml", "cargo", "cargo metadata", ask_cargo),
    ("pnpm-lock.yaml", "npm", "pnpm", ask_pnpm),
    ("package-lock.json", "npm", "npm query", ask_npm),
)


def compare(what: str, ours: set[str], theirs: set[str]) -> bool:
    print(f"    {what}: {len(ours & theirs)} agree, {len(theirs - ours)} missed, {len(ours - theirs)} extra")
    for label, items in (("missed", theirs - ours), ("extra", ours - theirs)):
        for item in sorted(items):
            print(f"      {label}: {item}")
    return theirs <= ours


def edges(graph: Graph) -> set[str]:
    return {f"{folder} -> {need}" for folder, needs in graph.items() for need in needs if need not in (".", folder)}


def timed(files: Manifests, kinds: Sequence[str] = USUAL_KINDS) -> tuple[Found, float]:
    start = time.process_time()
    found = discover(files, kinds=kinds)
    return found, (time.process_time() - start) * 1000


def check(clone: Path) -> bool:
    found, milliseconds = timed(manifests_of(clone), KINDS)
    needs = sum(len(package.needs) for package in found.packages)
    doubts = sum(bool(package.doubt) for package in found.packages)
    print(f"{clone.name}: {len(found.packages)} packages, {needs} edges, {doubts} in doubt, {milliseconds:.0f} ms")
    for root, paths in found.root_reads.items():
        print(f"  every member of {root or 'the root'} reads {len(paths)} paths: {' '.join(sorted(paths)[:8])}")
    for warning in found.warnings:
        print(f"  warning: {warning}")

    complete = not (clone / "go.mod").exists() or check_go(clone, found)
    for marker, ecosystem, tool, ask in TOOLS:
        if (clone / marker).exists():
            theirs = {folder: needs for folder, needs in ask(clone).items() if folder != "."}
            members = (
                package for package in found.packages if (package.ecosystem, package.workspace) == (ecosystem, "")
            )
            ours = {package.directory: set(package.needs) for package in members}
            print(f"  against {tool}")
            complete &= compare("packages", set(ours), set(theirs))
            complete &= compare("edges", edges(ours), edges(theirs))
    return complete


def generated(ecosystem: str, size: int) -> Manifests:
    """A workspace in which each package needs the three before it."""
    root, root_text, name = {
        "python": ("pyproject.toml", '[tool.uv.workspace]\nmembers = ["libs/*"]', "pyproject.toml"),
        "npm": ("package.json", '{"workspaces": ["libs/*"]}', "package.json"),
        "cargo": ("Cargo.toml", '[workspace]\nmembers = ["libs/*"]', "Cargo.toml"),
        "go": ("go.work", "".join(f"use ./libs/p{number}\n" for number in range(size)), "go.mod"),
    }[ecosystem]
    contents = {root: root_text}
    for number in range(size):
        own, needs = f"p{number}", [f"p{other}" for other in range(max(0, number - 3), number)]
        contents[f"libs/{own}/{name}"] = {
            "python": f'[project]\nname = "{own}"\ndependencies = {json.dumps(needs)}',
            "npm": json.dumps({"name": own, "dependencies": dict.fromkeys(needs, "*")}),
            "cargo": f'[package]\nname = "{own}"\n[dependencies]\n' + "".join(f'{n}.path = "../{n}"\n' for n in needs),
            "go": f"module {own}\n" + "".join(f"require {need} v1.0.0\n" for need in needs),
        }[ecosystem]
    return Manifests({path: content.encode() for path, content in contents.items()})


def time_generated() -> None:
    for ecosystem in ("python", "npm", "cargo", "go"):
        for size in (1000, 10_000):
            trees = [generated(ecosystem, size) for _ in range(3)]
            cold, warm = (min(timed(files)[1] for files in trees) for _ in range(2))
            print(f"{ecosystem:7}{size:6} packages: {cold:5.0f} ms, {warm:5.0f} ms once parsed")


if __name__ == "__main__":
    if not sys.argv[1:]:
        time_generated()
    results = [check(Path(clone).resolve()) for clone in sys.argv[1:]]
    sys.exit(0 if all(results) else 1)
