"""What a job reads, worked out slowly from docs/footprints.md. It imports nothing from mergebot.

A repository is a dictionary of path to (mode, content). It understands one npm workspace of `packages/*`.
"""

import json
import re
from functools import cache

LINK, SUBMODULE = "120000", "160000"
LOCK = "package-lock.json"


def selected(patterns, path):
    return _selected(tuple(patterns), path)


@cache
def _selected(patterns, path):
    verdict = False
    for pattern in patterns:
        pieces = {"**/": "(.*/)?", "**": ".*", "*": "[^/]*"}
        tokens = re.findall(r"\*\*/|\*\*|.", pattern.lstrip("!"))
        if re.fullmatch("".join(pieces.get(token) or re.escape(token) for token in tokens), path, re.DOTALL):
            verdict = not pattern.startswith("!")
    return verdict


def under(path, folder):
    return f"{path}/".startswith(f"{folder}/")


class Oracle:
    def __init__(self, files, config):
        self.files, self.config = files, config
        self.folders = {name: entry["paths"][0].removesuffix("/**") for name, entry in config["packages"].items()}
        self.needs = {name: entry["needs"] for name, entry in config["packages"].items()}
        self.members = set()
        for path, (_, content) in files.items():
            if found := re.fullmatch(r"packages/(\w+)/package\.json", path):
                self.members.add(found[1])
                self.folders[found[1]] = f"packages/{found[1]}"
                self.needs[found[1]] = list(json.loads(content)["dependencies"])

    def views(self):
        """For each job, all that it reads."""
        jobs = {name: job for name, job in self.config["jobs"].items() if "each" not in job}
        jobs |= {f"test {name}": {"package": name} for name in self.folders}
        return {name: self._view(job) for name, job in jobs.items()}

    def _view(self, job):
        visible = {path for path in self.files if self._is_input(self._unignored(), path)}
        workflows = {path for path in self.files if under(path, ".github/workflows")}
        read = {path for path in self.files if self._is_input(job.get("inputs", []), path)}
        read |= {f".github/workflows/{job['workflow']}"} if "workflow" in job else workflows
        read |= {path for path in self.files if under(path, "docs/action")}
        packages = {job["package"]} if "package" in job else set()
        if packages or "inputs" in job:
            read |= {path for path in visible - workflows if not self._owners(path)}
            if packages & self.members and not self._is_input(job.get("inputs", []), LOCK):
                read.discard(LOCK)
        else:
            read |= visible - workflows
        hops, size = set(), None
        while size != (size := (len(read), len(packages))):
            packages |= {need for name in packages for need in self.needs[name] if need in self.folders}
            read |= {path for path in visible if any(under(path, self.folders[name]) for name in packages)}
            for path in [path for path in read if self.files[path][0] == LINK]:
                if end := self._follow(path, hops):
                    read |= {other for other in self.files if under(other, end) or self._is_above(other, end)}
                    packages |= self._owners(end) | (self._owners(f"{end}/x") if self._is_folder(end) else set())
        return {(path, *self.files[path]) for path in read | hops} | self._locked(packages & self.members)

    def _unignored(self):
        return ["**", *(one[1:] if one.startswith("!") else f"!{one}" for one in self.config["ignore"])]

    def _is_input(self, patterns, path):
        mode = self.files[path][0]
        if mode == SUBMODULE or (mode == LINK and self._is_folder(self._follow(path, set()))):
            return any(selected(patterns, path + inside) for inside in ("", "/x", "/x.md", "/x.js"))
        return selected(patterns, path)

    def _is_above(self, submodule, path):
        return self.files[submodule][0] == SUBMODULE and under(path, submodule)

    def _is_folder(self, path):
        return path and any(other.startswith(f"{path}/") or self._is_above(other, path) for other in self.files)

    def _owners(self, path):
        return {name for name, folder in self.folders.items() if path.startswith(f"{folder}/")}

    def _follow(self, path, hops):
        for _ in range(70):
            done, names = [], path.split("/")
            for index, name in enumerate(names):
                if name == ".." and not done:
                    return None
                done = done[:-1] if name == ".." else [*done, name]
                mode, target = self.files.get("/".join(done), ("", ""))
                if mode == LINK:
                    hops.add("/".join(done))
                    path = "/".join([*done[:-1], target, *names[index + 1 :]])
                    break
            else:
                return "/".join(done)
        return None

    def _locked(self, members):
        entries = json.loads(self.files[LOCK][1])["packages"]
        return {
            (library, entries[f"node_modules/{library}"]["version"])
            for folder in ("", *(f"packages/{name}" for name in members))
            for library in entries[folder]["dependencies"]
            if members
        }
