"""What `mergebot init --apply` alone gains on real repositories, over the last 100 commits of each.

    python benchmarks/onboarding.py [--actionlint PROGRAM] [--keep DIR] CLONE...

Each clone is copied first, so it stays as it is. Only problems that the patch adds count against it. The exit status is
1 if actionlint finds such a problem, or if a test of the pull requests does not run on builds.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path


def run(folder: Path, *command: str, may_fail: bool = False) -> str:
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode and not (may_fail and done.stdout):
        sys.exit(f"{' '.join(command)} failed in {folder}:\n{done.stderr}")
    return done.stdout


def problems(folder: Path, actionlint: str) -> Counter[tuple[str, str]]:
    """By file and kind, since the patch moves lines."""
    found = json.loads(run(folder, actionlint, "-format", "{{json .}}", may_fail=True))
    return Counter((one["filepath"], one["kind"]) for one in found or ())


def percent(share: float | None) -> str:
    return "n/a" if share is None else f"{share:.0%}"


def measure(clone: Path, copy: Path, actionlint: str) -> tuple[str, list[str], bool]:
    """Its row of the table, its lines beneath the table, and whether the patch is sound."""
    run(clone, "git", "clone", "--quiet", "--shared", ".", str(copy))
    before, start = problems(copy, actionlint), time.monotonic()
    command = (sys.executable, "-m", "mergebot", "init", "--apply", "--force", "--json")
    report = json.loads(run(copy, *command, may_fail=True))
    seconds, added = time.monotonic() - start, problems(copy, actionlint) - before
    lacking = [one for one in report["tests"] if not one["on_builds"]]
    saving = report["saving"] or {}
    cells = [
        f"{clone.name} at `{run(copy, 'git', 'rev-parse', '--short=9', 'HEAD').strip()}`",
        percent(report["share_of_ci"]),
        percent(report["share"]),
        percent(saving.get("wait")),
        f"{added.total()} new" if added else "passes",
        f"{len(report['tests']) - len(lacking)} of {len(report['tests'])}",
        f"{seconds:.0f} s",
    ]
    lines = [f"{percent(one['share'])} {one['job']} of {one['workflow']}: {one['why']}" for one in report["costliest"]]
    lines += [f"not on builds: {one['job']} of {one['workflow']}: {one['why']}" for one in lacking]
    lines += [f"actionlint: {count} of kind {kind} in {path}" for (path, kind), count in added.items()]
    return f"| {' | '.join(cells)} |", [f"{clone.name}: {line}" for line in lines], not added and not lacking


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("clones", nargs="+", type=Path, metavar="CLONE")
    parser.add_argument("--actionlint", default="actionlint", metavar="PROGRAM")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="Leave the patched copies here.")
    arguments = parser.parse_args()
    print(
        "| Repository | Share of CI jobs | Of the config's jobs | Less waiting | actionlint | Tests on builds | Time |"
    )
    print("|---|--:|--:|--:|---|--:|--:|")
    details, is_sound = [], True
    for clone in map(Path.resolve, arguments.clones):
        with tempfile.TemporaryDirectory() as scratch:
            copy = Path(arguments.keep or scratch).resolve() / clone.name
            row, lines, sound = measure(clone, copy, arguments.actionlint)
        print(row, flush=True)
        details += lines
        is_sound &= sound
    print("", *details, sep="\n")
    sys.exit(0 if is_sound else 1)


if __name__ == "__main__":
    main()
