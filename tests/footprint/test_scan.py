"""Imports and paths that no manifest declares."""

import json

import pytest

from mergebot.config import read_config
from mergebot.footprint.scan.references import LARGEST_FILE
from tests.footprint.support import crate, executable, link, manifest, project

EACH = 'jobs: {"{package}": {each: package}}\n'
CONFIG = read_config(EACH.encode())
NPM = {"package.json": json.dumps({"workspaces": ["pkgs/*"]}), "pkgs/b/index.js": "", "pkgs/b/data.json": ""}
NPM |= {f"pkgs/{name}/package.json": manifest(name) for name in "abc"}
PYTHON = {f"pkgs/{name}/pyproject.toml": project(name) for name in "abc"} | {"pkgs/b/data.json": ""}
PYTHON |= {"pkgs/b/src/bee/__init__.py": "", "pkgs/b/ns/two/__init__.py": "", "pkgs/a/ns/one/__init__.py": ""}
RUST = {f"pkgs/{name}/Cargo.toml": crate(name) for name in "abc"} | {"pkgs/b/data.json": ""}
GO = {f"pkgs/{name}/go.mod": f"module {name}" for name in "abc"} | {"pkgs/b/data.json": ""}
GO_WORK = GO | {"go.work": "use (\n./pkgs/a\n./pkgs/b\n./pkgs/c\n)"}
ALIASES = {"tsconfig.json": '{"compilerOptions": {"baseUrl": ".", "paths": {"@x/*": ["pkgs/*/src"]}}}'}
EXTEND_PATH = "__path__ = __import__('pkgutil').extend_path(__path__, __name__)"
EDIT = {"pkgs/b/data.json": "edited"}

READS_B = [
    (NPM, "src/x.ts", "import {\n  two,\n} from '../../b/src/two.js'"),
    (NPM, "x.js", 'const b = require("b/sub")'),
    (NPM, "x.mjs", "await import(/* lazy */ 'b')"),
    (NPM, "x.vue", "<script>\n  import'b'\n</script>"),
    (NPM, "x.ts", "\ufeffexport * from 'b'\r\n"),
    (NPM, "x.js", "/** @type {import('b').Two} */"),
    (NPM, "x.ts", '/// <reference path="../b/types.d.ts" />'),
    (NPM, "x.js", "jest.mock('b')"),
    (NPM, "x.js", "require('../../node_modules/b/index.js')"),
    (NPM, "x.js", "import(`../${name}/index.js`)"),
    (NPM, "src/x.js", "read(path.join(__dirname, '..', '..', 'b', 'data.json'), 'utf8')"),
    (NPM, "x.js", "const root = path.resolve(__dirname, '../..')\nread(`${root}/pkgs/b/data.json`)"),
    (NPM, "x.js", "readdirSync(path.join(__dirname, '..'))"),
    (NPM, "src/deep/x.js", "execSync('node ../b/dist/cli.js')"),
    (NPM, "x.js", "read('pkgs/b/data.json')"),
    (NPM | ALIASES, "x.ts", "import '@x/b'"),
    (NPM | ALIASES, "x.ts", "import 'pkgs/b/index'"),
    (NPM | {"lib/one.js": "require('./two')", "lib/two/index.js": "require('b')"}, "x.js", "require('../../lib/one')"),
    (NPM, "x.js", "require('../b/data.json')"),
    (NPM | {"lib/one.js": "require('b')"}, "shared", link("../../lib")),
    (NPM, "package.json", '{"name": "a", "scripts": {"test": "node ../b/index.js"}}'),
    (NPM, "package.json", '{"name": "a", "scripts": {"pretest": "pnpm --filter b build"}}'),
    (NPM, "jest.config.json", '{"roots": ["<rootDir>/../b"]}'),
    (NPM, "Makefile", "test:\n\t$(MAKE) -C ../b"),
    (NPM, "bin/check", executable('#!/bin/sh\n. "$(dirname "$0")/../../b/lib.sh"')),
    (PYTHON, "x.py", "import os, bee.sub as sub"),
    (PYTHON, "x.py", "def f():\n    from ns import (\n        one,  # ours\n        two,\n    )"),
    (PYTHON | {f"pkgs/{one}/ns/__init__.py": EXTEND_PATH for one in "ab"}, "x.py", "import ns.two"),
    (PYTHON, "x.py", "importlib.import_module('bee')"),
    (PYTHON, "conftest.py", "pytest_plugins = ['bee.plugin']"),
    (PYTHON, "x.py", "from pkgs.b.ns.two import thing"),
    (PYTHON, "x.py", "from ..b import thing"),
    (PYTHON, "tests/x.py", "sys.path.insert(0, '../b/helpers')"),
    (PYTHON, "tests/x.py", "sys.path.append(join(dirname(dirname(dirname(abspath(__file__)))), 'b'))"),
    (PYTHON, "tests/x.py", "HERE = Path(__file__).resolve().parent\nopen(HERE.parents[1] / 'b' / 'data.json')"),
    (PYTHON, "tox.ini", "[testenv]\ndeps = -e {toxinidir}/../b"),
    (RUST, "src/lib.rs", 'const A: &str = include_str!("../../b/data.json");'),
    (RUST, "src/lib.rs", '#[path = "../../b/src/two.rs"]\nmod two;'),
    (RUST, "src/x/y.rs", 'include_bytes!(concat!(env!("CARGO_MANIFEST_DIR"), "/../b/data.json"))'),
    (RUST, "build.rs", 'Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap().join("b")'),
    (GO_WORK, "x.go", 'package a\n/*\nfunc\n*/\nimport (\n\t"fmt"\n\ttwo "b/two"\n)\nfunc f() {}'),
    (GO, "x_test.go", 'package a\nvar data = filepath.Join("..", "b", "data.json")'),
]
READS_NOTHING = [
    (NPM, "src/x.js", "require('../b'); import 'node:b'; import 'bb'"),
    (NPM, "x.js", "// import 'b'\n/**\n * import { two } from '../b'\n */"),
    (NPM, "x.js", "assert(!name.startsWith('../')); fetch('pkgs/b/users')"),
    (NPM, "x.js", "const root = path.resolve(__dirname, '../..')\nread(path.join(root, 'package.json'))"),
    (NPM, "x.js", "require('../../../../b')"),
    (NPM, "README.md", "import 'b' // ../b"),
    (NPM, "node_modules/x/index.js", "require('b')"),
    (PYTHON, "x.py", '"""Use it so:\n\nimport bee\n"""\n# import bee\nfrom ns.one import two'),
    (PYTHON | {"pkgs/a/bee.py": ""}, "x.py", "import bee"),
    (GO, "x.go", 'package a\nimport "b/two"'),
    (GO_WORK, "x.go", 'package a\nimport "bb"\nvar name = "b"'),
]


@pytest.mark.parametrize(("cases", "expected"), [(READS_B, {"a", "b"}), (READS_NOTHING, {"b"})])
def test_what_a_file_of_one_package_reads_of_another(repo, cases, expected):
    before = [files | {f"pkgs/a/{path}": text} for files, path, text in cases]
    trees = repo.trees(*(one for files in before for one in (files, files | EDIT)))
    digests = [repo.surveyor.survey(tree, CONFIG).digests for tree in trees]
    for case, old, new in zip(cases, digests[::2], digests[1::2], strict=True):
        assert {job for job in new if new[job] != old[job]} == expected, case[1:]


@pytest.mark.parametrize(
    ("shared", "expected"),
    [
        ({"Makefile": "TOOL := pkgs/b\ncheck/%:\n\tcd $(TOOL) && go run . ../$*"}, "abc"),
        ({"Makefile": "check-a:\n\tcd pkgs/b && go run . ../a"}, "abc"),
        ({"Makefile": "docs:\n\tgo run ./pkgs/b --to site/manual $(VERSION)"}, "b"),
        ({"scripts/test.sh": 'node "$ROOT/pkgs/b/index.js" "$1"'}, "abc"),
        ({"jest.config.js": "exports.setupFiles = 1; x = {setupFiles: ['b/setup']}"}, "abc"),
        ({"Makefile": "test-b:\n\tnode pkgs/b/index.js pkgs/b/test\n\tcp ./pkgs/b/data.json $(OUT)"}, "b"),
        ({"vitest.config.js": "export default {projects: ['pkgs/b/index.js', './pkgs/*']}"}, "b"),
    ],
)
def test_a_helper_that_shared_scripts_run_counts_for_all_but_a_package_that_they_test_does_not(repo, shared, expected):
    assert repo.affected(NPM | shared, EACH, EDIT) == set(expected)


@pytest.mark.parametrize(
    ("more", "expected"),
    [
        ({}, "ab"),
        ({"pkgs/a/index.js": "require('./test/x')"}, "abc"),
        ({"pkgs/a/package.json": '{"name": "a", "exports": {"./x": "./test/x.js"}}'}, "abc"),
        ({"pkgs/c/x.js": "require('a/test/x')"}, "abc"),
    ],
)
def test_what_tests_import_is_nothing_to_dependents_unless_they_load_those_tests(repo, more, expected):
    files = NPM | {"pkgs/a/test/x.js": "require('b')", "pkgs/c/package.json": manifest("c", "a")}
    assert repo.affected(files | more, EACH, EDIT) == set(expected)


def test_an_ignored_file_is_not_scanned_but_is_read_if_the_source_names_it(repo):
    files = RUST | {"pkgs/a/src/lib.rs": '#![doc = include_str!("../README.md")]', "pkgs/a/README.md": ""}
    config = EACH + 'ignore: ["**.md", "**/old/**"]'
    assert repo.affected(files, config, {"pkgs/a/README.md": "edited"}) == {"a"}
    assert repo.affected(files, config, {"pkgs/a/old/x.rs": 'include!("../../b/x.rs")'}) == set()


def npm_lock(version):
    entries = {"": {}, "pkgs/a": {}, "pkgs/b": {"dependencies": {"left": "*"}}, "pkgs/c": {}}
    return json.dumps({"lockfileVersion": 3, "packages": entries | {"node_modules/left": {"version": version}}})


def pnpm_lock(version):
    b = f"{{dependencies: {{left: {{specifier: '*', version: '{version}'}}}}}}"
    entries = f"{{left@{version}: {{}}}}"
    importers = f"{{.: {{}}, pkgs/a: {{}}, pkgs/b: {b}, pkgs/c: {{}}}}"
    return f"lockfileVersion: '9.0'\nimporters: {importers}\npackages: {entries}\nsnapshots: {entries}"


def yarn_lock(version):
    return f'# yarn lockfile v1\n\nleft@*:\n  version "{version}"\n'


def uv_lock(version):
    needs = {"b": 'dependencies = [{name = "pyyaml"}]'}
    members = (f'name = "{one}"\nsource = {{editable = "pkgs/{one}"}}\n{needs.get(one, "")}' for one in "abc")
    return "\n[[package]]\n".join(["version = 1", *members, f'name = "pyyaml"\nversion = "{version}"'])


UV = PYTHON | {"pyproject.toml": '[tool.uv.workspace]\nmembers = ["pkgs/*"]', "pkgs/c/x.py": "import json, x"}
HOISTED = NPM | {"pkgs/b/package.json": manifest("b", "left"), "pkgs/a/x.js": "require('left/pad')"}


@pytest.mark.parametrize(
    ("files", "path", "lock"),
    [
        (HOISTED, "package-lock.json", npm_lock),
        (HOISTED, "pnpm-lock.yaml", pnpm_lock),
        (HOISTED, "yarn.lock", yarn_lock),
        (UV | {"pkgs/a/x.py": "import yaml"}, "uv.lock", uv_lock),
        (UV | {"pkgs/a/x.py": "import named_like_no_entry"}, "uv.lock", uv_lock),
        (
            GO_WORK | {"pkgs/a/x.go": 'import "x.test/left/pad"'},
            "pkgs/b/go.mod",
            "module b\nrequire x.test/left v{}".format,
        ),
    ],
)
def test_a_library_that_is_imported_but_declared_only_by_a_sibling_counts(repo, files, path, lock):
    assert repo.affected(files | {path: lock("1")}, EACH, {path: lock("2")}) == {"a", "b"}


def test_without_a_lock_file_every_crate_reads_the_manifests_of_its_workspace(repo):
    files = RUST | {"Cargo.toml": '[workspace]\nmembers = ["pkgs/*"]'}
    assert repo.affected(files, EACH, {"pkgs/b/Cargo.toml": crate("b", "[dependencies]\nx = '=1'")}) == set("abc")
    assert repo.affected(files, EACH, EDIT) == {"b"}


def test_a_source_file_that_is_too_large_to_scan_may_read_anything(repo):
    files = NPM | {"pkgs/a/bundle.js": " " * (LARGEST_FILE + 1)}
    assert repo.affected(files, EACH, EDIT) == {"a", "b"}
    assert repo.surveyor.warnings(*repo.trees(files), CONFIG) == [
        "pkgs/a/bundle.js is over 4 MiB, so whatever reads it reads the whole tree."
    ]


def test_digests_do_not_depend_on_the_trees_that_were_surveyed_before(repo):
    edits = [
        {"pkgs/a/x.js": "require('../../lib/one')", "pkgs/a/x.py": "import late"},
        {"lib/one.js": ""},
        {"lib/one.js": "require('b')"},
        {"pkgs/a/x.js": ""},
        {"pkgs/c/late.py": ""},
        {"Makefile": "%:\n\tnode pkgs/b/index.js $*"},
    ]
    history = [NPM | PYTHON]
    for edit in edits:
        history.append(history[-1] | edit)
    trees = repo.trees(*history)
    for tree in (*trees, *reversed(trees)):
        assert repo.surveyor.survey(tree, CONFIG) == repo.new_surveyor().survey(tree, CONFIG)


def test_the_reason_names_the_file_that_makes_the_edge(repo):
    old, new = (NPM | {f"pkgs/a/src/{name}.js": "require('b')"} for name in ("old", "new"))
    first, before, after = repo.trees(old, new, new | EDIT)
    repo.surveyor.survey(first, CONFIG)

    reason = repo.surveyor.explain(before, after, CONFIG).jobs["a"]
    assert reason.through == ("package a", "package b (named in pkgs/a/src/new.js)")


def test_format_1_is_audited_without_the_scan(repo):
    files = NPM | {"pkgs/a/x.js": "require('b')", "Makefile": "%:\n\tnode pkgs/b/index.js $*"}
    before, after = (repo.new_surveyor(format=1).survey(tree, CONFIG) for tree in repo.trees(files, files | EDIT))
    assert before.digests["a"] == after.digests["a"]
