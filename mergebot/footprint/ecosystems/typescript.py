"""TypeScript's configs, which reach into other packages without a word in package.json."""

import json
import re
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import suppress

from mergebot.config.parsing import decode
from mergebot.footprint.ecosystems.documents import (
    Table,
    Unreadable,
    array,
    find,
    load,
    one_or_more,
    table,
    text,
    texts,
)
from mergebot.footprint.ecosystems.folders import fixed_part, parent, resolve
from mergebot.footprint.ecosystems.model import Project
from mergebot.footprint.model import Files
from mergebot.footprint.regions import is_within, join, lineage

MANIFESTS = ("*tsconfig*.json", "jsconfig.json")

Paths = list[tuple[str, str]]  # each alias with one of its targets

_STRING = r'("(?:[^"\\\n]|\\.)*"?)'
_COMMENT = re.compile(_STRING + r"|//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_TRAILING_COMMA = re.compile(_STRING + r"|,(?=\s*[}\]])")
_PACKAGE_NAME = re.compile(r"(?:@[^/]+/)?[^/]*")


def _parse(content: bytes) -> Table:
    source = decode(content)
    try:
        return table(json.loads(source))
    except json.JSONDecodeError:
        source = _TRAILING_COMMA.sub(r"\1", _COMMENT.sub(r"\1", source))
        return table(json.loads(source.strip() or "{}"))


class Configs:
    """The configs of a tree, each belonging to the nearest project around it."""

    def __init__(self, files: Files, projects: Container[str]) -> None:
        self._files = files
        self._known = frozenset(find(files, *MANIFESTS))
        self._owned: dict[str | None, list[str]] = defaultdict(list)
        for path in sorted(self._known):
            self._owned[next((folder for folder in lineage(path) if folder in projects), None)].append(path)

    def strays(self, projects: Mapping[str, Project]) -> list[Project]:
        """One for each config that lies in no project's folder and beneath none but a root."""
        owners = (folder for folder in self._owned if folder is None or projects[folder].is_root)
        paths = (path for folder in owners for path in self._owned[folder] if parent(path) != folder)
        return [Project.of_file("npm", parent(path), path) for path in paths]

    def apply(self, project: Project) -> set[str]:
        """Add the paths that a project's configs lead to, and return the packages that they extend by name."""
        names: set[str] = set()
        if project.is_root:  # its config lists every member, and binds only those that extend it
            return names
        for path in self._owned.get(project.directory, ()) if project.attached else [project.manifest]:
            with project.reading(path):
                chain = self.chain(path, project, names)
                for target in _targets(chain, parent(path)):
                    if fixed := fixed_part(target):
                        if not is_within(fixed, project.directory):
                            project.uses.add(fixed)
                    elif "/" in target or target in ("", "**"):  # not just files in the root, which all jobs read
                        project.reads.add("")
        return names

    def chain(self, start: str, project: Project, names: set[str]) -> dict[str, Table]:
        """A config and all that it extends, the one that prevails first."""
        chain: dict[str, Table] = {}
        pending = [start]
        while pending:
            if (path := pending.pop()) in chain:
                continue
            project.reads.add(path)
            chain[path] = load(self._files, path, _parse)
            for base in map(text, one_or_more(chain[path].get("extends"))):
                if not base.startswith((".", "/")) or "node_modules/" in base:
                    names.update(_PACKAGE_NAME.findall(base.rpartition("node_modules/")[2])[:1])
                    continue
                target = resolve(parent(path), base if base.endswith(".json") else base + ".json")
                if target in self._known:
                    pending.append(target)
                elif not is_within(target, project.directory):  # one inside may be generated, as SvelteKit's is
                    raise Unreadable(f"it extends {target}, which is absent or not named like a tsconfig")
        return chain


class Aliases:
    """Where the configs above a folder send a bare import. Test runners and bundlers often take the root's."""

    def __init__(self, files: Files) -> None:
        self._configs = Configs(files, ())
        self._paths: dict[str, list[str]] = defaultdict(list)
        self._known: dict[str, Paths] = {}
        for path in find(files, *MANIFESTS):
            self._paths[parent(path)].append(path)

    def above(self, folder: str) -> list[Paths]:
        """Those of each folder that has any, the nearest first."""
        return [paths for above in lineage(folder) if above in self._paths and (paths := self._of(above))]

    def _of(self, folder: str) -> Paths:
        if folder not in self._known:
            self._known[folder] = []
            for path in self._paths[folder]:
                with suppress(Unreadable):  # whatever extends it is in doubt
                    chain = self._configs.chain(path, Project("npm", folder), set())
                    self._known[folder] += _aliases(chain, folder, with_base=True)
        return self._known[folder]


def aliased(specifier: str, folders: Iterable[Paths]) -> Iterator[str]:
    """The nearest folder with an alias that fits decides. One that fits everything does not."""
    for paths in folders:
        settled = False
        for alias, target in paths:
            start, star, end = alias.partition("*")
            if specifier.startswith(start) and specifier.endswith(end) if star else specifier == alias:
                settled = settled or alias != "*"
                yield target.replace("*", specifier.removeprefix(start).removesuffix(end))
        if settled:
            return


def _place(folder: str, base: str, path: str) -> str:
    return resolve(folder, path.replace("${configDir}", ".")) if "${configDir}" in path else resolve(base, path)


def _setting(chain: dict[str, Table], folder: str, *keys: str) -> tuple[str, object]:
    """A setting, and the folder of the config that it is inherited from."""
    sections = ((path, table(config, *keys[:-1])) for path, config in chain.items())
    return next(((parent(path), at[keys[-1]]) for path, at in sections if keys[-1] in at), (folder, None))


def _targets(chain: dict[str, Table], folder: str) -> Iterator[str]:
    """The paths and globs that a config compiles or imports from."""
    for reference in array(next(iter(chain.values())).get("references")):  # never inherited
        yield _place(folder, folder, text(table(reference).get("path")))
    for keys in (("files",), ("include",), ("compilerOptions", "rootDirs"), ("compilerOptions", "typeRoots")):
        base, paths = _setting(chain, folder, *keys)
        yield from (_place(folder, base, path) for path in texts(paths) if "node_modules" not in path)
    yield from (target for _, target in _aliases(chain, folder))


def _aliases(chain: dict[str, Table], folder: str, *, with_base: bool = False) -> Iterator[tuple[str, str]]:
    """Each of `paths` with a target. `baseUrl` is like one that fits everything."""
    base, aliases = _setting(chain, folder, "compilerOptions", "paths")
    url_base, url = _setting(chain, folder, "compilerOptions", "baseUrl")
    if url is not None:
        base = _place(folder, url_base, text(url))
        yield from [("*", join(base, "*"))] if with_base else []
    for alias, paths in table(aliases).items():
        yield from ((alias, _place(folder, base, path)) for path in texts(paths) if "node_modules" not in path)
