"""Time all digests of a large monorepo against one `git ls-tree -r`, and again after a one-file change.

Usage: python benchmarks/digests.py [--packages N] [--rounds N]
"""

import argparse
import json
import random
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from mergebot.config import Config, read_config
from mergebot.footprint import Surveyor
from mergebot.git import Git
from mergebot.git.repository import read_objects

FILES_PER_PACKAGE = 100
FOLDERS_PER_PACKAGE = 8
FUNCTION = """
/** Fetches the records that are missing from the cache, and returns them in the order that was asked for. */
export async function NAME(ids, { cache, client }) {
  const missing = ids.filter((id) => !cache.has(id));
  const found = await client.get('/api/records', { accept: 'application/json', missing });
  return ids.map((id) => cache.get(id) ?? found[id]);
}
"""
JOBS = 'jobs: {"test ({package})": {each: package}, lint: {}}\n'
CONFIGS = {"docs/**": JOBS + 'ignore: ["docs/**"]', "**.md": JOBS + 'ignore: ["**.md"]'}


def monorepo(packages: int) -> Iterator[tuple[str, str]]:
    """An npm workspace in which each package needs up to three earlier ones, and no two files are alike."""
    chance = random.Random(0)
    yield "package.json", json.dumps({"private": True, "workspaces": ["packages/*"]})
    yield "docs/index.md", "docs"
    for number in range(packages):
        needs = {f"p{other}": "*" for other in chance.sample(range(number), min(number, 3))}
        manifest = {"name": f"p{number}", "version": "1.0.0", "dependencies": needs}
        yield f"packages/p{number}/package.json", json.dumps(manifest)
        yield f"packages/p{number}/README.md", f"package {number}"
        for file in range(FILES_PER_PACKAGE - 2):
            yield (
                f"packages/p{number}/src/part{file % FOLDERS_PER_PACKAGE}/module{file}.js",
                module(chance, f"{number}_{file}", [*needs]),
            )


def module(chance: random.Random, stamp: str, needs: list[str]) -> str:
    """About 2 kB, with imports of its neighbours, of the packages that are needed and of libraries, and a path."""
    neighbours = (f"../part{file % FOLDERS_PER_PACKAGE}/module{file}.js" for file in chance.sample(range(90), 3))
    imported = ["node:path", f"library{chance.randrange(30)}", *needs[: chance.randrange(4)], *neighbours]
    imports = "".join(f"import * as m{index} from '{name}';\n" for index, name in enumerate(imported))
    functions = "".join(FUNCTION.replace("NAME", f"load{stamp}_{index}") for index in range(5))
    return f"{imports}\nconst data = m0.join(import.meta.dirname, '..', 'data');\n{functions}"


def build(git: Git, packages: int) -> list[str]:
    """The first tree, then one with an edit to the package that most others need, then one to its manifest."""
    commit = "commit refs/heads/main\ncommitter A <a@example.com> 0 +0000\ndata 0\n"
    edits = [
        monorepo(packages),
        [("packages/p0/src/part0/module0.js", module(random.Random(1), "edited", []) + "import 'a-new-library';")],
        [("packages/p0/package.json", '{"name": "p0", "version": "1.0.1"}')],
    ]
    stream = "".join(
        commit + "".join(f"M 100644 inline {path}\ndata {len(text)}\n{text}\n" for path, text in files)
        for files in edits
    )
    git.run("init", "--bare", "--quiet")
    git.run("fast-import", "--quiet", stdin=stream.encode())
    return [git.commit(f"main~{back}").tree for back in (2, 1, 0)]


def seconds(action: Callable[[], object]) -> float:
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def one_round(git: Git, trees: list[str], config: Config) -> list[float]:
    command = ["git", "ls-tree", "-r", trees[0]]
    listing = seconds(partial(subprocess.run, command, env=git.environment(), stdout=subprocess.DEVNULL, check=True))
    with closing(Git(git.git_dir)) as fresh:
        surveyor = Surveyor(fresh.read_object, partial(read_objects, fresh))
        return [listing, *(seconds(partial(surveyor.survey, tree, config)) for tree in trees)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--packages", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=2, help="the best of these is reported")
    arguments = parser.parse_args()
    print(
        "| Files | Packages | `ignore` | `ls-tree -r` | All digests | Ratio | After one edit | After a manifest edit |"
    )
    print("|---|---|---|---|---|---|---|---|")
    for packages in (arguments.packages // 4, arguments.packages // 2, arguments.packages):
        with TemporaryDirectory() as folder, closing(Git(Path(folder))) as git:
            trees = build(git, packages)
            for ignore, text in CONFIGS.items():
                rounds = [one_round(git, trees, read_config(text.encode())) for _ in range(arguments.rounds)]
                listing, cold, warm, manifest = (min(times) * 1000 for times in zip(*rounds, strict=True))
                print(
                    f"| {packages * FILES_PER_PACKAGE:,} | {packages:,} | `{ignore}` | {listing:.0f} ms "
                    f"| {cold:.0f} ms | {cold / listing:.1f} | {warm:.0f} ms ({warm / cold:.0%}) | {manifest:.0f} ms |"
                )


if __name__ == "__main__":
    main()
