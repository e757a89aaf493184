"""Monorepos of the packages `ant`, `bee` and `cat`, whose CI is one command for the whole repository.

Each package has a number, and a test that leaves a file in `$RAN` named for the commit and the package.
"""

import json
import sys
from collections.abc import Callable
from dataclasses import dataclass

NAMES = ("ant", "bee", "cat")
PROBE = 'test -z "$(find $GITHUB_WORKSPACE -name stop)"'
WORKFLOW = """\
name: CI
on: {on}
jobs:
  test:
    runs-on: ubuntu-latest
    env: {env}
    steps:
      - uses: actions/checkout@v4
      - run: {command}
"""


@dataclass(frozen=True)
class Monorepo:
    command: str
    root: dict
    package: Callable  # a package's manifest and test, by its name
    number: Callable  # the file that gives a package this number
    prying: dict  # a test of `bee` that the number of `ant` is 1, although no manifest ties the two
    snooping: dict  # a test of `bee` that no file is named `stop`, which no scan can follow
    cat: str  # its folder

    def files(self, env, on="pull_request"):
        workflow = WORKFLOW.format(on=on, env=json.dumps(env), command=self.command)
        files = {".github/workflows/ci.yml": workflow, **self.root}
        for name in NAMES:
            files |= self.package(name) | self.number(name, 1)
        return files


MONOREPOS = {
    "npm": Monorepo(
        "npm test",
        {"package.json": '{"private": true, "workspaces": ["pkgs/*"], "scripts": {"test": "npm test --workspaces"}}'},
        lambda name: {
            f"pkgs/{name}/package.json": json.dumps({"name": name, "scripts": {"test": "node --test"}}),
            f"pkgs/{name}/own.test.js": (
                f'require("fs").writeFileSync(`${{process.env.RAN}}/${{process.env.GITHUB_SHA}}-{name}`, "")\n'
            ),
        },
        lambda name, number: {f"pkgs/{name}/index.js": f"exports.number = {number}\n"},
        {"pkgs/bee/ant.test.js": 'require("assert").equal(require("../ant/index.js").number, 1)\n'},
        {"pkgs/bee/snoop.test.js": f"require('child_process').execSync('{PROBE}')\n"},
        "pkgs/cat",
    ),
    "cargo": Monorepo(
        "cargo test --workspace",
        {"Cargo.toml": '[workspace]\nmembers = ["crates/*"]\nresolver = "2"\n'},
        lambda name: {
            f"crates/{name}/Cargo.toml": (
                f'[package]\nname = "{name}"\nversion = "0.1.0"\nedition = "2021"\n[lib]\ndoctest = false\n'
            ),
            f"crates/{name}/src/lib.rs": (
                "pub mod number;\n#[test]\nfn own() {\n"
                f'    std::fs::write(concat!(env!("RAN"), "/", env!("GITHUB_SHA"), "-{name}"), "").unwrap();\n}}\n'
            ),
        },
        lambda name, number: {f"crates/{name}/src/number.rs": f"pub const NUMBER: u8 = {number};\n"},
        {
            "crates/bee/tests/ant.rs": (
                '#[path = "../../ant/src/number.rs"]\nmod ant;\n#[test]\nfn is_one() { assert_eq!(ant::NUMBER, 1); }\n'
            )
        },
        {
            "crates/bee/tests/snoop.rs": (
                '#[test]\nfn snoop() {\n    let mut probe = std::process::Command::new("sh");\n'
                f'    assert!(probe.args(["-c", r#"{PROBE}"#]).status().unwrap().success());\n}}\n'
            )
        },
        "crates/cat",
    ),
    "go": Monorepo(
        "go list -m -f '{{.Dir}}/...' | xargs go test -vet=off",
        {"go.work": "go 1.18\n\nuse (\n\t./ant\n\t./bee\n\t./cat\n)\n"},
        lambda name: {
            f"{name}/go.mod": f"module example.com/{name}\n\ngo 1.18\n",
            f"{name}/own_test.go": (
                f'package {name}\n\nimport (\n\t"os"\n\t"testing"\n)\n\n'
                f'func TestOwn(t *testing.T) {{ os.WriteFile(os.ExpandEnv("$RAN/$GITHUB_SHA-{name}"), nil, 0o600) }}\n'
            ),
        },
        lambda name, number: {f"{name}/number.go": f"package {name}\n\nconst Number = {number}\n"},
        {
            "bee/ant_test.go": (
                'package bee\n\nimport (\n\t"example.com/ant"\n\t"testing"\n)\n\n'
                "func TestAnt(t *testing.T) {\n\tif ant.Number != 1 {\n\t\tt.Fail()\n\t}\n}\n"
            )
        },
        {
            "bee/snoop_test.go": (
                'package bee\n\nimport (\n\t"os/exec"\n\t"testing"\n)\n\n'
                f'func TestSnoop(t *testing.T) {{\n\tif exec.Command("sh", "-c", `{PROBE}`).Run() != nil {{\n'
                "\t\tt.Fail()\n\t}\n}\n"
            )
        },
        "cat",
    ),
    "python": Monorepo(
        f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {sys.executable} -m pytest",
        {"pyproject.toml": '[tool.pytest.ini_options]\npythonpath = ["libs/ant", "libs/bee", "libs/cat"]\n'},
        lambda name: {
            f"libs/{name}/pyproject.toml": f'[project]\nname = "{name}"\nversion = "1"\n',
            f"libs/{name}/tests/test_{name}.py": (
                f'import os\n\ndef test_own():\n    open(os.path.expandvars("$RAN/$GITHUB_SHA-{name}"), "w").close()\n'
            ),
        },
        lambda name, number: {f"libs/{name}/{name}/__init__.py": f"NUMBER = {number}\n"},
        {"libs/bee/tests/test_prying.py": "import ant\n\ndef test_ant():\n    assert ant.NUMBER == 1\n"},
        {"libs/bee/tests/test_snoop.py": f"import os\n\ndef test_snoop():\n    assert not os.system('{PROBE}')\n"},
        "libs/cat",
    ),
}
