"""Gives each file to the reader for its kind, and finds manifests that have dependencies and no lock file."""

import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import partial

import yaml

from mergebot.footprint.ecosystems import ECOSYSTEMS
from mergebot.footprint.ecosystems.documents import is_own
from mergebot.footprint.ecosystems.folders import basename, parent
from mergebot.footprint.ecosystems.model import Finding, Pinning, Results, Texts, Unchecked
from mergebot.footprint.regions import join
from mergebot.onboarding.pins import actions, images

_BY_PATH: dict[str, Callable[[str, str], Results]] = {
    r"^\.github/workflows/[^/]+\.ya?ml$": actions.in_workflow,
    r"(^|/)action\.ya?ml$": actions.in_action,
    r"(^|/)([^/]*\.)?(docker-)?compose([._-][^/]*)?\.ya?ml$": images.in_compose_file,
    images.DOCKERFILES: images.in_dockerfile,
}
_BY_MANIFEST = {one.manifests[0]: one.pinning for one in ECOSYSTEMS.values() if one.pinning}
_LISTS = [pinning.lists for pinning in _BY_MANIFEST.values() if pinning.lists]
_DECLARES = re.compile(r'^(?:\s*"|\[[\w.-]*|[\w-]*)\w*[dD]ependenc|^require\b')


@dataclass(frozen=True)
class Report:
    findings: tuple[Finding, ...]
    unchecked: tuple[Unchecked, ...]


def find_pins(files: Texts) -> Report:
    results: set[Finding | Unchecked] = set()
    manifests = _Manifests(files)
    for path in filter(is_own, files):
        if pinning := _BY_MANIFEST.get(basename(path)):
            results.update(_guarded(path, partial(manifests.check, path, pinning)))
        elif lists := next((lists for lists in _LISTS if lists.is_one(path)), None):
            results.update(_guarded(path, partial(lists.check, files, path)))
        elif reader := next((reader for paths, reader in _BY_PATH.items() if re.search(paths, path)), None):
            results.update(_guarded(path, partial(_read, reader, files, path)))
    return Report(
        tuple(sorted(result for result in results if isinstance(result, Finding))),
        tuple(sorted(result for result in results if isinstance(result, Unchecked))),
    )


class _Manifests:
    def __init__(self, files: Texts) -> None:
        self._files = files
        self._names: dict[str, list[str]] = defaultdict(list)
        for path in files:
            self._names[parent(path)].append(basename(path))

    def check(self, path: str, pinning: Pinning) -> Results:
        """A workspace's lock file counts for its members. A workspace without one is reported once, at its root."""
        folder, name = parent(path), basename(path)
        if not pinning.has_dependencies(self._files[path]) or self._is_locked(folder, pinning):
            return
        root = pinning.lock_folder(self._files, folder)
        if not self._is_locked(root, pinning):
            path = join(root, name) if join(root, name) in self._files else path
            lines = enumerate(self._files[path].split("\n"), 1)
            line = next((number for number, line in lines if _DECLARES.match(line[:200])), 1)
            yield Finding(path, line, "lock", name, "has dependencies and no lock file", pinning.remedy)

    def _is_locked(self, folder: str, pinning: Pinning) -> bool:
        if any(fnmatchcase(name, lock) for name in self._names[folder] for lock in pinning.locks):
            return True
        return pinning.lists is not None and pinning.lists.lock(self._files, folder, self._names)


def _read(reader: Callable[[str, str], Results], files: Texts, path: str) -> Results:
    return reader(path, files[path])


def _guarded(path: str, check: Callable[[], Results]) -> Results:
    try:
        yield from check()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        yield Unchecked(path, line, f"it is not valid YAML: {error.problem}")
    except yaml.YAMLError:
        yield Unchecked(path, 1, "it is not valid YAML")
    except RecursionError:
        yield Unchecked(path, 1, "it is nested too deeply")
    except ValueError as error:
        where = re.search(r"\bline (\d+)", str(error))  # as JSON's and TOML's parsers say it
        yield Unchecked(path, int(where[1]) if where else 1, str(error))
