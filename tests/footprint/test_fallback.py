"""Only `ignore` gives an empty footprint, and ordinary changes pay nothing for that."""

import json
import random
from itertools import pairwise

import pytest

from mergebot.config import read_config
from mergebot.planning.facts import RequiredCheck
from mergebot.planning.rule import footprint
from tests.footprint.oracle import LOCK, selected
from tests.footprint.support import Special, manifest
from tests.footprint.test_against_oracle import MEMBERS, PLAIN, SEEDS, first_tree, random_edit
from tests.footprint.test_inputs import SHOP, npm_lock

LOCKED = SHOP | {LOCK: npm_lock("1"), ".github/workflows/ci.yml": "", ".github/workflows/release.yml": ""}
LOCKED |= {"packages/app/package.json": manifest("app", "core")}
TWO = 'ignore: "**.md"\njobs:\n  "{package}": {each: [api, web], workflow: ci.yml}\n'
BOTH = {"api", "web"}


def without(folder):
    return {path: None for path in LOCKED if path.startswith(folder)}


@pytest.mark.parametrize(
    ("edit", "jobs"),
    [
        ({"packages/app/index.js": ""}, BOTH),
        ({"packages/app/index.js": "", "packages/web/index.js": "new"}, BOTH),
        ({"packages/new/package.json": manifest("new")}, BOTH),
        ({"packages/web/package.json": manifest("site")}, {"api"}),
        (without("packages/app/"), BOTH),
        (without("packages/web/"), {"api"}),
        ({".github/workflows/release.yml": "# new"}, BOTH),
        ({"packages/app/README.md": ""}, set()),
        ({"packages/web/index.js": "new"}, {"web"}),
        ({"packages/core/index.js": "new"}, {"api"}),
    ],
)
def test_what_no_job_reads_runs_them_all(repo, edit, jobs):
    assert repo.affected(LOCKED, TWO, edit) == jobs


def test_whole_tree_jobs_spare_the_others(repo):
    config = TWO + "  lint: {workflow: ci.yml}"
    assert repo.affected(LOCKED, config, {".github/workflows/release.yml": "# new"}) == {"lint"}
    assert repo.affected(LOCKED, config, without("packages/web/")) == {"lint"}


def test_an_edit_outside_every_slice_runs_them_all_and_an_update_does_not(repo):
    shop = SHOP | {LOCK: npm_lock("1")}
    assert repo.affected(shop, TWO, {LOCK: npm_lock("1") + "\n"}) == BOTH
    assert repo.affected(shop, TWO, {LOCK: npm_lock("2")}) == {"api"}


def test_an_update_counts_for_the_members_that_have_no_job(repo):
    shop, config = SHOP | {LOCK: npm_lock("1")}, "jobs: {web: {package: web}, site: {package: site}}"
    shop |= {"site/pyproject.toml": '[project]\nname = "site"'}
    assert repo.affected(shop, config, {LOCK: npm_lock("2"), "site/a.py": ""}) == {"web", "site"}


def test_no_earlier_pass_can_stand_for_such_a_change(repo):
    edits = [{}, {"packages/app/a.js": "1"}, {"packages/app/a.js": "2"}, without("packages/web/")]
    base, *others = (repo.survey(LOCKED | edit, TWO) for edit in edits)
    assert len({base.digests["api"], *(footprint(base, other)["api"] for other in others)}) == len(edits)


def test_the_explanation_names_the_files(repo):
    trees = repo.trees(LOCKED, LOCKED | {"packages/app/a.js": "", "packages/web/index.js": "new"})
    jobs = repo.surveyor.explain(*trees, read_config(TWO.encode())).jobs
    assert (jobs["api"].through, jobs["api"].paths) == (("what no job reads",), ("packages/app/a.js",))
    assert jobs["web"].paths == ("packages/web/index.js",)


def sparse_config(chance):
    jobs = {
        "test {package}": {"each": chance.choice(["package", ["a", "b"], ["packages/*", "!c"], ["none"]])},
        "own": {"package": chance.choice(MEMBERS)},
        "docs": {"inputs": chance.choice([["docs/**"], ["packages/*/src/**"]])},
        "lint": {"workflow": "own.yml"},
        "title": {"only": "pull_request"},
    }
    workflow = chance.choice([{}, {"workflow": "own.yml"}])
    return {
        "ignore": chance.sample(["docs/**", "**.md", "**/deep/**", "packages/e/**"], chance.randint(0, 2)),
        "packages": {"infra": {"paths": ["infra/**"]}},
        "jobs": {name: jobs[name] | workflow for name in chance.sample(sorted(jobs), chance.randint(1, 2))},
    }


def upheaval(chance, files):
    """Packages come, go, move and change their names, and the lock file changes where no member looks."""
    name, other = chance.sample([*MEMBERS, "f", "g"], 2)
    inside = [path for path in files if path.startswith(f"packages/{name}/")]
    gone = dict.fromkeys(inside)
    match chance.choice(["add", "rename", "move", "delete", "undeclare", "spaces", "orphan"]):
        case "add":
            return {f"packages/{name}/package.json": Special(PLAIN, manifest(name))}
        case "rename":
            return {f"packages/{name}/package.json": Special(PLAIN, manifest(f"{name}-next"))}
        case "move":
            return gone | {path.replace(f"/{name}/", f"/{other}/", 1): files[path] for path in inside}
        case "delete":
            return gone
        case "undeclare":
            return {f"packages/{name}/package.json": None}
        case "spaces":
            return {LOCK: Special(PLAIN, f"{files[LOCK].content} ")}
    lock = json.loads(files[LOCK].content)
    lock["packages"]["node_modules/orphan"] = {"version": str(chance.random())}
    return {LOCK: Special(PLAIN, json.dumps(lock))}


@pytest.mark.parametrize("seed", range(SEEDS))
def test_any_change_outside_ignore_has_a_footprint(repo, seed):
    chance = random.Random(seed)
    history = [first_tree(chance)]
    for _ in range(30):
        edited = history[-1] | chance.choice([random_edit, upheaval])(chance, history[-1])
        history.append({path: content for path, content in edited.items() if content})
    trees = repo.trees(*history)

    for written in (sparse_config(chance) for _ in range(3)):
        config = read_config(json.dumps(written).encode())
        surveys = [repo.surveyor.survey(tree, config, [RequiredCheck("ci")]) for tree in trees]
        for (old, before), (new, after) in pairwise(zip(history, surveys, strict=True)):
            changed = {path for path, _ in old.items() ^ new.items() if not selected(written["ignore"], path)}
            assert footprint(before, after) or not changed, (written, changed)
