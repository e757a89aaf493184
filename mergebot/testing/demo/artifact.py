"""The scene in which `mergebot run` builds an artifact in one checkout, and restores it in another."""

import os
import shlex
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from mergebot.testing.demo import shop
from mergebot.testing.demo.errors import require
from mergebot.testing.demo.stage import Stage

_ARTIFACT = "dist/money.zip"
_FILES = {
    **shop.FILES,
    ".github/mergebot.yml": f"""\
steps:
  bundle:
    run: |
      echo built >> ../builds
      mkdir -p dist && {shlex.quote(sys.executable)} -m zipfile --create {_ARTIFACT} libs/money
    inputs: libs/money/
    outputs: dist/*
""",
}


def an_artifact_is_restored(stage: Stage) -> None:
    with TemporaryDirectory(prefix="mergebot-demo-") as temporary:
        folder = Path(temporary)
        built, restored = (_bundle(stage, folder / machine) for machine in ("laptop", "runner"))
        require((folder / "builds").read_text() == "built\n", "The step should have run just once.")
        require(built == restored, f"{_ARTIFACT} should be the same in both checkouts.")
    stage.say(f"Both checkouts have the same {_ARTIFACT}, of {len(built):,} bytes, from one build.")


def _bundle(stage: Stage, checkout: Path) -> bytes:
    for name, text in _FILES.items():
        (checkout / name).parent.mkdir(parents=True, exist_ok=True)
        (checkout / name).write_text(text)
    environment = {name: value for name, value in os.environ.items() if not name.startswith("MERGEBOT_")}
    done = subprocess.run(
        [sys.executable, "-m", "mergebot", "run", "bundle"],
        cwd=checkout,
        env=environment | {"XDG_CACHE_HOME": str(checkout.parent / "cache")},
        capture_output=True,
        text=True,
    )
    require(done.returncode == 0, f"`mergebot run bundle` failed: {done.stderr}")
    for line in done.stderr.splitlines():
        stage.say(f"On the {checkout.name}, {line}")
    return (checkout / _ARTIFACT).read_bytes()
