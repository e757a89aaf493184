import json
from fnmatch import fnmatchcase

import pytest

from mergebot.footprint.ecosystems import MANIFESTS, discover


def matches(path, names):
    return any(fnmatchcase(path.rpartition("/")[2], name) for name in names)


def encode(content):
    if isinstance(content, dict):
        content = json.dumps(content)
    return content.encode() if isinstance(content, str) else content


class Tree:
    """Files from a dict, in which None is a link. It refuses any look at a file that is not a declared manifest."""

    def __init__(self, contents):
        self.contents = {path: encode(content) for path, content in contents.items()}

    def named(self, *names):
        assert set(names) <= set(MANIFESTS)
        return sorted(path for path in self.contents if matches(path, names))

    def exists(self, path):
        assert matches(path, MANIFESTS)
        return path in self.contents

    def parsed(self, path, parser):
        return parser(self.contents[path]) if self.exists(path) and self.contents[path] is not None else None


class Survey(dict):
    """The packages of a tree, by folder."""

    def __init__(self, contents):
        self.found = discover(Tree(contents))
        super().__init__({package.directory: package for package in self.found.packages})
        self.in_doubt = {folder for folder, package in self.items() if package.doubt}


@pytest.fixture
def survey():
    return Survey
