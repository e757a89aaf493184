"""tsc, Cargo, tar and Django. Each test first finds the truth with the tool alone, and then asks mergebot."""

import json
import shutil
import signal
import subprocess
import sys

import pytest

from tests.acceptance.shell import git
from tests.services import WANTED
from tests.verify.user import causes

pytestmark = pytest.mark.skipif(not WANTED, reason="needs tsc and cargo: run `make test-services`")


def by_hand(user, command, folder=None):
    return subprocess.run(command, shell=True, cwd=folder or user.root, env=user.environment, capture_output=True)


def built_in_a_clone(user, name, command, glob):
    git(user.outside, "clone", "--quiet", user.root, name)
    assert (done := by_hand(user, command, user.outside / name)).returncode == 0, done
    return contents(user.outside / name, glob)


def contents(folder, glob):
    return {path.name: path.read_bytes() for path in folder.glob(glob)}


def test_tsc_builds_incrementally_and_is_restored_whole(user):
    options = {"incremental": True, "outDir": "dist", "rootDir": "src", "tsBuildInfoFile": ".tsbuildinfo"}
    config = {"compilerOptions": options | {"lib": ["es5"], "types": [], "skipLibCheck": True}, "include": ["src"]}
    user.define(run="tsc", inputs=["src", "tsconfig.json"], outputs="dist", input_commands="tsc --version")
    sources = {f"src/{name}.ts": f"export const {name} = 1;\n" for name in ("a", "b", "c")}
    user.commit({"tsconfig.json": json.dumps(config), ".gitignore": "dist\n.tsbuildinfo\n", **sources})
    assert user.invoke("run", "step").exit_code == 0
    untouched = (user.root / "dist/b.js").stat().st_mtime_ns
    (user.root / "src/c.ts").unlink()
    user.commit({"src/a.ts": "export const a = 2;\n"})
    truth = built_in_a_clone(user, "clone", "tsc", "dist/*")

    assert "stored the result" in user.invoke("run", "step").output
    assert (user.root / "dist/b.js").stat().st_mtime_ns == untouched
    shutil.rmtree(user.outside / "clone/dist")
    assert "restored" in user.invoke("run", "step", folder="../clone").output
    assert contents(user.outside / "clone", "dist/*") == truth
    assert truth.keys() == {"a.js", "b.js"}

    assert user.verify("step").idempotent is True


CRATE = {
    "Cargo.toml": '[package]\nname = "shop"\nversion = "1.0.0"\nedition = "2021"\n',
    "src/main.rs": 'fn main() { println!("tea"); }\n',
    ".gitignore": "target\nCargo.lock\n*.tar\n",
}


@pytest.mark.parametrize(
    ("command", "output", "cause", "remedy"),
    [
        ("cargo build --offline", "target/debug/shop", "embedded_path", "--remap-path-prefix"),
        ("cargo build --offline --release", "target/release/shop", None, None),
        (
            "tar --sort=name --format=pax --pax-option=delete=atime,delete=ctime -cf a.tar src",
            "a.tar",
            "timestamp",
            "--mtime",
        ),
    ],
)
def test_fresh_agrees_with_two_clones_though_the_tree_is_warm(user, command, output, cause, remedy):
    user.commit(CRATE)
    one, other = (built_in_a_clone(user, name, command, output) for name in ("one", "other"))
    assert (one == other) is (cause is None)
    by_hand(user, command)

    report = user.verify("--fresh", "--output", output, "--", command)

    assert (report.idempotent, report.reproducible) == (True, one == other)
    assert not cause or any(found.cause == cause and remedy in found.remedy for found in report.findings)


DIE_BEFORE_RECORDING = """
import os, django
from django.core.management import call_command
from django.db.migrations.recorder import MigrationRecorder
os.environ["DJANGO_SETTINGS_MODULE"] = "shop.settings"
django.setup()
record = MigrationRecorder.record_applied
MigrationRecorder.record_applied = lambda self, *name: (
    record(self, *name) if self.connection.in_atomic_block else os.kill(os.getpid(), 9)
)
call_command("migrate")
"""


def test_stock_django_migrates_once_but_does_not_get_over_every_kill(user):
    migrate = f"{sys.executable} manage.py migrate"
    by_hand(user, f"{sys.executable} -m django startproject shop .")
    user.commit({".gitignore": "db.sqlite3\n__pycache__\n"})
    # On SQLite, a migration with deferred SQL commits before it is recorded.
    died = subprocess.run([sys.executable, "-c", DIE_BEFORE_RECORDING], cwd=user.root, capture_output=True)
    assert died.returncode == -signal.SIGKILL
    assert b"already exists" in by_hand(user, migrate).stderr
    (user.root / "db.sqlite3").unlink()

    report = user.verify("--crash", "--", migrate)

    assert (report.idempotent, report.resumable) == (True, False), report.grounds
    assert "exit_status" in causes(report, "resumable")
    assert any("--fake" in found.remedy for found in report.findings)
