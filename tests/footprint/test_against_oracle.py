"""Random repositories and edits: a digest changes exactly when something that its job reads does.

MERGEBOT_FOOTPRINT_SEEDS=100 makes it try more.
"""

import json
import os
import posixpath
import random
from itertools import pairwise

import pytest

from mergebot.config import read_config
from tests.footprint.oracle import LINK, LOCK, SUBMODULE, Oracle
from tests.footprint.support import Special, manifest, uses

SEEDS = int(os.environ.get("MERGEBOT_FOOTPRINT_SEEDS", "8"))
MEMBERS = ["a", "b", "c", "d", "e"]
LIBRARIES = ["left", "right", "up", "down"]
FOLDERS = [*(f"packages/{name}{inner}" for name in MEMBERS for inner in ("", "/src", "/src/deep"))]
FOLDERS += ["docs", "docs/old", "docs/old", "docs/action", "infra", "infra/docs", "tools"]
NAMES = ["x.js", "y.md", "z", "\udcff \n.js"]
PLAIN = "100644"


def random_config(chance):
    return {
        "ignore": chance.sample(["docs/**", "**.md", "!docs/old/*.js", "**/deep/**", ".github/**", "tools/**"], 3),
        "packages": {"infra": {"paths": ["infra/**"], "needs": chance.sample(MEMBERS, 1)}},
        "jobs": {
            "test {package}": {"each": "package"},
            "lint": {},
            "own": {"package": "a", "workflow": "own.yml"},
            "docs": {"inputs": chance.choice([["docs/**"], ["**.md"], ["packages/*/src/**", "!packages/a/**"]])},
            "audit": {"package": "b", "inputs": [LOCK]},
        },
    }


def first_tree(chance):
    entries = {f"packages/{name}": {"dependencies": {chance.choice(LIBRARIES[1:]): "*"}} for name in MEMBERS}
    entries |= {f"node_modules/{library}": {"version": "1"} for library in LIBRARIES}
    entries[""] = {"dependencies": {LIBRARIES[0]: "*"}}
    files = {
        "package.json": json.dumps({"private": True, "workspaces": ["packages/*"]}),
        LOCK: json.dumps({"lockfileVersion": 3, "packages": entries}),
        ".github/workflows/own.yml": "",
        ".github/workflows/other.yml": uses("./docs/action"),
        "docs/action/action.yml": "",
        **{f"packages/{name}/package.json": manifest(name) for name in MEMBERS},
    }
    return {path: Special(PLAIN, content) for path, content in files.items()}


def random_edit(chance, files):
    path, stamp = f"{chance.choice(FOLDERS)}/{chance.choice(NAMES)}", chance.getrandbits(64)
    loose = [path for path in files if posixpath.basename(path) in NAMES] or [path]
    match chance.choice(["add"] * 4 + ["edit"] * 5 + ["link", "mode", "delete", "submodule", "needs", "lock", "ci"]):
        case "add":
            return {path: Special(PLAIN, str(stamp))}
        case "edit":
            return {chance.choice(loose): Special(PLAIN, str(stamp))}
        case "link":
            target = chance.choice([chance.choice(loose), chance.choice(FOLDERS), f"{chance.choice(loose)}/z"])
            return {path: Special(LINK, posixpath.relpath(target, posixpath.dirname(path)))}
        case "mode":
            path = chance.choice(loose)
            # A link's target would be a path in the source, which the oracle does not scan.
            return {path: Special("100755", files[path].content.replace("/", "") if path in files else "")}
        case "delete":
            return {chance.choice(loose): None}
        case "submodule":
            return {f"{chance.choice(FOLDERS)}/z": Special(SUBMODULE, f"{stamp:040x}")}
        case "needs":
            name, *needs = chance.sample(MEMBERS, chance.randint(1, 3))
            return {f"packages/{name}/package.json": Special(PLAIN, manifest(name, *needs))}
        case "lock":
            lock = json.loads(files[LOCK].content)
            lock["packages"][f"node_modules/{chance.choice(LIBRARIES)}"]["version"] = str(stamp)
            return {LOCK: Special(PLAIN, json.dumps(lock))}
    path = f".github/workflows/{chance.choice(['own', 'other'])}.yml"
    return {path: Special(PLAIN, f"{files[path].content}# {stamp}\n")}


@pytest.mark.parametrize("seed", range(SEEDS))
def test_digests_change_exactly_when_inputs_do(repo, seed):
    chance = random.Random(seed)
    written, history = random_config(chance), [first_tree(chance)]
    for _ in range(50):
        edited = history[-1] | random_edit(chance, history[-1])
        history.append({path: content for path, content in edited.items() if content})
    config, trees = read_config(json.dumps(written).encode()), repo.trees(*history)
    digests = [repo.surveyor.survey(tree, config).digests for tree in trees]
    views = [Oracle(files, written).views() for files in history]

    for before, after in pairwise(range(len(history))):
        expected = {job for job, view in views[after].items() if view != views[before][job]}
        actual = {job for job, digest in digests[after].items() if digest != digests[before][job]}
        assert actual == expected, set(history[before].items()) ^ set(history[after].items())
    for step in range(0, len(trees), 10):
        assert repo.new_surveyor().survey(trees[step], config).digests == digests[step]
