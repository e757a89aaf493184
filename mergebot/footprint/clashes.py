"""Modules that one run of pytest would import under the same name.

pytest puts a test's folder on `sys.path`, or else the first folder above it that has no `__init__.py`. So a
`test_util.py` or a `helpers.py` in two such folders can break the whole run, while each package passes by itself.
"""

import re
from collections import Counter
from typing import NamedTuple

from mergebot.footprint.tree import Tree

_TEST = re.compile(r"test_.*\.py|.*_test\.py")


class _Folder(NamedTuple):
    is_test_package: bool  # its tests are imported from a folder above it
    names: Counter[str]  # of what can be imported from those folders of `sys.path` that are in it


def clashes(tree: Tree) -> dict[str, int]:
    """How many modules there are of each name that several have."""
    return {name: count for name, count in tree.objects.folded(tree.oid, _folder).names.items() if count > 1}


def _folder(files: list[str], folders: dict[str, _Folder]) -> _Folder:
    names = Counter[str]()
    for inner in folders.values():
        names.update(inner.names)
    packages = [name for name, inner in folders.items() if inner.is_test_package]
    has_tests, is_package = bool(packages) or any(map(_TEST.fullmatch, files)), "__init__.py" in files
    if has_tests and not is_package:
        names.update(f"{name}.py" for name in packages)
        names.update(name for name in files if name.endswith(".py") and name not in ("conftest.py", "setup.py"))
    return _Folder(has_tests and is_package, names)
