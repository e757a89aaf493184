"""How many of a repository's recent commits affect every package, with lock slices and without.

Usage: python benchmarks/footprints.py [--commits N] [--ignore GLOB]... REPO...
"""

import argparse
from collections import Counter
from pathlib import Path

from mergebot.cli.checkout import checkout
from mergebot.config import Config
from mergebot.footprint import Surveyor
from mergebot.footprint.ecosystems import PARSERS
from mergebot.git import Git, GitError


def count(git: Git, commits: int, ignore: list[str]) -> Counter[str]:
    """Each commit on the first-parent line is compared with its parent, with one job for each package."""
    surveyor = Surveyor(git.read_object)
    sliced = Config.model_validate({"ignore": ignore, "jobs": {"{package}": {"each": "package"}}})
    counts: Counter[str] = Counter()
    for sha in git.run("rev-list", "--first-parent", "--min-parents=1", f"--max-count={commits}", "HEAD").split():
        commit = git.commit(sha)
        try:
            trees = git.commit(commit.parents[0]).tree, commit.tree
            before, after = (surveyor.survey(tree, sliced).digests for tree in trees)
        except GitError:
            counts["unreadable"] += 1
            continue
        everything = set(after.values()).isdisjoint(before.values())
        # Without slices, a lock file that no package claims is like any other unclaimed file.
        layout = surveyor.layout(commit.tree, sliced)
        touches_lock = any(
            path.rpartition("/")[2] in PARSERS and not layout.owners(path) and not layout.ignored.holds(path)
            for path in git.run("diff-tree", "-r", "--name-only", "-z", *trees).split("\0")
        )
        counts.update(commits=1, lock=int(touches_lock), sliced=int(everything), whole=int(everything or touches_lock))
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repos", nargs="+", type=Path, metavar="REPO")
    parser.add_argument("--commits", type=int, default=300)
    parser.add_argument("--ignore", action="append", default=[], metavar="GLOB")
    arguments = parser.parse_args()
    print("| Repository | Commits | Unreadable | Touch a shared lock file | Affect all, no slices | With slices |")
    print("|---|---|---|---|---|---|")
    for repo in arguments.repos:
        with checkout(repo) as git:
            counts = count(git, arguments.commits, arguments.ignore)
            head = git.commit("HEAD").sha[:10]
        shares = " | ".join(f"{counts[key] / (counts['commits'] or 1):.0%}" for key in ("lock", "whole", "sliced"))
        print(f"| {repo} at {head} | {counts['commits']} | {counts['unreadable']} | {shares} |", flush=True)


if __name__ == "__main__":
    main()
