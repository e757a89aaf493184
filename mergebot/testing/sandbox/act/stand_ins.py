"""Stand-ins for GitHub's own actions. A step runs this as a script: `stand_ins.py ACTION`, with its inputs as JSON."""

import base64
import fnmatch
import glob
import json
import os
import shutil
import subprocess
import sys
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

Inputs = dict[str, str]


def checkout(inputs: Inputs) -> None:
    def git(*arguments: str) -> str:
        done = subprocess.run(["git", "-C", str(folder), *arguments], stdout=subprocess.PIPE, text=True)
        return done.stdout.strip() if done.returncode == 0 else sys.exit(f"git {arguments[0]} failed.")

    folder, server, own = Path(inputs["path"]), os.environ["GITHUB_SERVER_URL"], os.environ["GITHUB_REPOSITORY"]
    repository, ref, sha = inputs["repository"] or own, inputs["ref"], ""
    if not ref and repository == own:
        ref, sha = os.environ["GITHUB_REF"], os.environ["GITHUB_SHA"]
    again = (folder / ".git").exists()
    folder.mkdir(parents=True, exist_ok=True)
    git("init", "--quiet", "--initial-branch=master")
    git("config", "remote.origin.url", f"{server}/{repository}")
    git("config", "remote.origin.fetch", "+refs/heads/*:refs/remotes/origin/*")
    credentials = base64.b64encode(f"x-access-token:{inputs['token']}".encode()).decode()
    if "extraheader" not in git("config", "--list"):
        with (folder / ".git" / "config").open("a") as config:  # not by `git config`, whose arguments anyone can read
            config.write(f'[http "{server}/"]\nextraheader = AUTHORIZATION: basic {credentials}\n')
    if len(ref) == 40 and set(ref) <= set("0123456789abcdef"):
        ref, sha = "", ref
    elif not ref:
        ref = git("ls-remote", "--symref", "origin", "HEAD").split()[1]
    elif not ref.startswith("refs/"):
        found = git("ls-remote", "origin", f"refs/heads/{ref}", f"refs/tags/{ref}", f"refs/{ref}").split()
        ref = found[1] if found else sys.exit(f"There is no branch or tag {ref} in {repository}.")
    local = ref.replace("refs/heads/", "refs/remotes/origin/", 1).replace("refs/pull/", "refs/remotes/pull/", 1)
    wanted = [f"+{sha or ref}:{local}" if ref else sha]
    if depth := int(inputs["fetch-depth"] or 1):
        git(
            "fetch",
            "--quiet",
            f"--depth={depth}",
            *([] if inputs["fetch-tags"] == "true" else ["--no-tags"]),
            "origin",
            *wanted,
        )
    else:
        whole = ["--unshallow"] if (folder / ".git" / "shallow").exists() else []
        git("fetch", "--quiet", "--tags", *whole, "origin")
        git("fetch", "--quiet", "--no-tags", "origin", *wanted)
    branch = ["-B", ref.removeprefix("refs/heads/")] if ref.startswith("refs/heads/") else ["--detach"]
    git("checkout", "--quiet", "--force", *branch, local or sha)
    if again and inputs["clean"] != "false":
        git("clean", "-ffdxq")
    if inputs["persist-credentials"] == "false":
        git("config", "--unset-all", f"http.{server}/.extraheader")
    _output({"ref": ref, "commit": git("rev-parse", "HEAD")})


def upload_artifact(inputs: Inputs) -> None:
    def files(pattern: str) -> set[Path]:
        hidden = inputs["include-hidden-files"] == "true"
        find = partial(glob.glob, recursive=True, include_hidden=hidden)
        names = [*find(pattern), *find(f"{pattern}/**")]
        return {Path(name) for name in names if Path(name).is_file()}

    name, found, roots = inputs["name"] or "artifact", set[Path](), []
    if set(name) & set('":<>|*?\r\n\\/'):
        sys.exit(f"{name!r} cannot be an artifact's name.")
    for line in filter(None, map(str.strip, inputs["path"].splitlines())):
        pattern = Path(os.path.normpath(Path(line.removeprefix("!")).expanduser().absolute()))
        if line.startswith("!"):
            found -= files(str(pattern))
        else:
            found |= files(str(pattern))
            roots.append(next(each for each in (pattern, *pattern.parents) if not set(str(each)) & set("*?[")))
    if not found:
        print(f"No files were found with the provided path: {inputs['path']}")
        sys.exit(inputs["if-no-files-found"] == "error")
    root = Path(os.path.commonpath(roots))
    target = _exchange("replacements" if inputs["overwrite"] == "true" else "uploads") / name
    if target.exists() and inputs["overwrite"] != "true":
        sys.exit(f"This run already has an artifact named {name!r}.")
    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        for path in sorted(found):
            archive.write(path, path.relative_to(root.parent if root.is_file() else root))
    shutil.copy(target, _exchange("artifacts"))


def download_artifact(inputs: Inputs) -> None:
    name, folder = inputs["name"], Path(inputs["path"]).expanduser().absolute()
    if inputs["run-id"] not in ("", os.environ["GITHUB_RUN_ID"]) or inputs["artifact-ids"]:
        sys.exit("The sandbox downloads artifacts only by name, and from the same run.")
    present = sorted(_exchange("artifacts").iterdir())
    chosen = [
        each
        for each in present
        if (each.name == name if name else fnmatch.fnmatch(each.name, inputs["pattern"] or "*"))
    ]
    if name and not chosen:
        sys.exit(f"Artifact not found for name: {name}")
    for each in chosen:
        with zipfile.ZipFile(each) as archive:
            archive.extractall(folder if name or inputs["merge-multiple"] == "true" else folder / each.name)
    _output({"download-path": str(folder)})


def _exchange(name: str) -> Path:
    return Path(os.environ["SANDBOX_JOB"]) / name


def _output(values: dict[str, str]) -> None:
    with Path(os.environ["GITHUB_OUTPUT"]).open("a") as file:
        file.writelines(f"{name}={value}\n" for name, value in values.items())


# Each action's function, the inputs that it reads, and its outputs.
ACTIONS: dict[str, tuple[Callable[[Inputs], None], str, str]] = {
    "actions/checkout": (
        checkout,
        "repository ref token path fetch-depth fetch-tags clean persist-credentials",
        "ref commit",
    ),
    "actions/upload-artifact": (upload_artifact, "name path if-no-files-found overwrite include-hidden-files", ""),
    "actions/download-artifact": (
        download_artifact,
        "name path pattern merge-multiple run-id artifact-ids",
        "download-path",
    ),
}

if __name__ == "__main__":
    os.chdir(os.environ["GITHUB_WORKSPACE"])
    ACTIONS[sys.argv[1]][0](json.loads(os.environ["SANDBOX_INPUTS"]))
