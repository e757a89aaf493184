"""Real git on disk: an object store shared by a repository and its forks, and each one's refs."""

import hashlib
import os
import re
import subprocess
import zlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import IO

ZERO = "0" * 40
EMPTY_TREE = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"
_CONFIG = (
    "[core]\nbare = true\nfsync = none\n[gc]\nauto = 0\n[uploadpack]\nallowAnySHA1InWant = true\nallowFilter = true\n"
)
_BAD_REF = re.compile(r"[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{|//|/\.|\.lock(/|$)|[/.]$")
_SHA = re.compile(r"[0-9a-f]{40}")
_ENTRY = re.compile(rb"(\d+) ([^\0]+)\0(.{20})", re.DOTALL)
_CHANGES = {"A": "added", "D": "removed"}


class GitFailed(Exception):
    pass


@dataclass(frozen=True)
class Person:
    name: str
    email: str
    at: int
    zone: str = "+0000"

    def __str__(self) -> str:
        return f"{self.name} <{self.email}> {self.at} {self.zone}"


@dataclass(frozen=True)
class Commit:
    sha: str
    tree: str
    parents: tuple[str, ...]
    author: Person
    committer: Person
    message: str

    @property
    def subject(self) -> str:
        return self.message.partition("\n")[0]


@dataclass(frozen=True)
class Blob:
    """Any git object, as stored."""

    sha: str
    type: str
    data: bytes

    def entries(self) -> dict[str, tuple[str, str]]:
        """The mode and SHA of each entry; nothing if this is no tree."""
        found = _ENTRY.findall(self.data) if self.type == "tree" else []
        return {entry.decode(errors="replace"): (mode.decode(), sha.hex()) for mode, entry, sha in found}


@dataclass(frozen=True)
class FileChange:
    path: str
    status: str
    sha: str
    additions: int
    deletions: int


def is_valid_ref(ref: str) -> bool:
    return ref.startswith("refs/") and ref.count("/") >= 2 and not _BAD_REF.search(ref)


def git_environment() -> dict[str, str]:
    """An environment in which the user's own git configuration changes nothing."""
    path = os.environ.get("PATH", os.defpath)
    return {"PATH": path, "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "LC_ALL": "C"}


def git(path: Path, *args: str, stdin: bytes = b"", protocol: str = "") -> bytes:
    environment = git_environment() | {"GIT_PROTOCOL": protocol}
    done = subprocess.run(["git", "-C", str(path), *args], input=stdin, capture_output=True, env=environment)
    if done.returncode:
        raise GitFailed(done.stderr.decode(errors="replace").strip())
    return done.stdout


class _Standing:
    """A git process that takes one request after another. It starts when first asked, and again after `close`."""

    def __init__(self, path: Path, *args: str) -> None:
        self._command = ["git", "-C", str(path), *args]
        self._process: subprocess.Popen[bytes] | None = None

    def ask(self, request: bytes) -> IO[bytes]:
        """The stream to read the answer from. It ends if git has given up."""
        self._process = process = self._process or subprocess.Popen(
            self._command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=git_environment(),
            start_new_session=True,
        )
        if process.stdin is None or process.stdout is None:
            raise GitFailed("git has no pipes")
        with suppress(BrokenPipeError):
            process.stdin.write(request)
            process.stdin.flush()
        return process.stdout

    def close(self) -> None:
        process, self._process = self._process, None
        if process:
            with suppress(BrokenPipeError), process:
                pass  # leaving the block closes the pipes, and waits for git to end


class Objects:
    """Commits, trees and blobs. They never change, so every answer about them is cached."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.signed: set[str] = set()
        self._commits: dict[str, Commit] = {}
        self._reader = _Standing(path, "cat-file", "--batch")
        self.ancestors = lru_cache(64)(self._ancestors)
        self.merge = lru_cache(1024)(self._merge)
        self.diff = lru_cache(1024)(self._diff)

    def close(self) -> None:
        self._reader.close()

    def loose(self, sha: str) -> Blob | None:
        """None also if it is in a pack."""
        try:
            with open(f"{self.path}/objects/{sha[:2]}/{sha[2:]}", "rb", buffering=0) as file:  # noqa: PTH123 (speed)
                header, _, data = zlib.decompress(file.read()).partition(b"\0")
        except FileNotFoundError:
            return None
        return Blob(sha, header.partition(b" ")[0].decode(), data)

    def read(self, name: str) -> Blob | None:
        """Read `SHA` or `SHA:path`. All but a loose object's own name goes to one long-lived `git cat-file`."""
        if _SHA.fullmatch(name) and (found := self.loose(name)):
            return found
        if "\n" in name or "\0" in name:
            return None
        answers = self._reader.ask(name.encode(errors="replace") + b"\n")
        header = answers.readline().decode(errors="replace").split()
        if not header:  # git gives up on some names, such as a relative path
            self.close()
            return None
        if header[-1] in ("missing", "ambiguous"):
            return None
        return Blob(header[0], header[1], answers.read(int(header[2]) + 1)[:-1])

    def find_commit(self, sha: str) -> Commit | None:
        """The commit that a full or abbreviated SHA names, through any annotated tag."""
        if sha in self._commits:
            return self._commits[sha]
        found = self.loose(sha) if _SHA.fullmatch(sha) else None
        if found is None or found.type != "commit":
            found = self.read(f"{sha}^{{commit}}") if re.fullmatch(r"[0-9a-fA-F]{4,40}", sha) else None
        return self._commits.setdefault(found.sha, _parse_commit(found)) if found else None

    def commit(self, sha: str) -> Commit:
        if commit := self.find_commit(sha):
            return commit
        raise GitFailed(f"no commit {sha}")

    def entries(self, name: str) -> dict[str, tuple[str, str]]:
        tree = self.read(name)
        return tree.entries() if tree else {}

    def contains(self, tip: str, sha: str) -> bool:
        return sha in self.ancestors(tip)

    def between(self, old: str, new: str) -> list[Commit]:
        """The commits of `old..new`, parents first."""
        seen = set(self.ancestors(old)) if old != ZERO else set()
        ordered: list[Commit] = []
        stack = [(new, False)]
        while stack:
            sha, parents_done = stack.pop()
            if parents_done:
                ordered.append(self.commit(sha))
            elif sha not in seen:
                seen.add(sha)
                stack += [(sha, True), *((parent, False) for parent in reversed(self.commit(sha).parents))]
        return ordered

    def merge_base(self, one: str, other: str) -> str | None:
        common = self.ancestors(one) & self.ancestors(other)
        best = common - {parent for sha in common for parent in self.commit(sha).parents}
        return max(best, key=lambda sha: (self.commit(sha).committer.at, sha), default=None)

    def changes(self, base: str, head: str) -> tuple[FileChange, ...]:
        """The files of `base...head`."""
        return self.diff(self.merge_base(base, head) or EMPTY_TREE, head)

    def write_commit(self, tree: str, parents: Sequence[str], author: Person, committer: Person, message: str) -> str:
        headers = [f"tree {tree}", *(f"parent {sha}" for sha in parents), f"author {author}", f"committer {committer}"]
        return self.write("commit", "\n".join([*headers, "", message.rstrip("\n"), ""]).encode(errors="replace"))

    def write(self, kind: str, data: bytes) -> str:
        stored = f"{kind} {len(data)}\0".encode() + data
        sha = hashlib.sha1(stored, usedforsecurity=False).hexdigest()
        path = self.path / "objects" / sha[:2] / sha[2:]
        if not path.exists():
            path.parent.mkdir(exist_ok=True)
            draft = path.with_name("tmp_obj_draft")
            draft.write_bytes(zlib.compress(stored, 1))
            draft.replace(path)
        return sha

    def unpack(self, pack: bytes) -> None:
        count = int.from_bytes(pack[8:12])
        if count > 100:
            git(self.path, "index-pack", "--stdin", "--fix-thin", stdin=pack)
        elif count:
            git(self.path, "unpack-objects", "-q", stdin=pack)

    def _ancestors(self, tip: str) -> frozenset[str]:
        seen: set[str] = set()
        stack = [tip]
        while stack:
            if (sha := stack.pop()) not in seen:
                seen.add(sha)
                stack += self.commit(sha).parents
        return frozenset(seen)

    def _merge(self, ours: str, theirs: str) -> str | None:
        """The tree of a three-way merge, or None on a conflict."""
        if self.contains(theirs, ours):
            return self.commit(theirs).tree
        try:
            return git(self.path, "merge-tree", "--write-tree", ours, theirs).decode().strip()
        except GitFailed:
            return None

    def _diff(self, old: str, new: str) -> tuple[FileChange, ...]:
        output = git(self.path, "diff-tree", "-r", "-z", "--raw", "--numstat", old, new)
        fields = output.decode(errors="replace").split("\0")[:-1]
        count = len(fields) // 3  # a record and a path for each file, then each file's line counts
        changes = []
        for index in range(count):
            _, _, before, after, letter = fields[2 * index].split()
            added, deleted, path = fields[2 * count + index].split("\t", 2)
            lines = (0, 0) if added == "-" else (int(added), int(deleted))
            changes.append(
                FileChange(path, _CHANGES.get(letter, "modified"), before if after == ZERO else after, *lines)
            )
        return tuple(changes)


class BareRepository:
    """A bare repository whose refs are mirrored in memory, so only the sandbox may move them."""

    def __init__(self, path: Path, *, shares: Objects | None = None) -> None:
        self.path = path
        self.refs: dict[str, str] = {}
        self.objects = shares or Objects(path)
        self._mover = _Standing(path, "update-ref", "--stdin")
        (path / "refs").mkdir(parents=True)
        (path / "config").write_text(_CONFIG)
        self.set_head("main")
        if shares:
            (path / "objects").symlink_to(shares.path / "objects")
        else:
            (path / "objects" / "pack").mkdir(parents=True)

    def close(self) -> None:
        self._mover.close()
        self.objects.close()

    def set_head(self, branch: str) -> None:
        self.head = f"refs/heads/{branch}"
        (self.path / "HEAD").write_text(f"ref: {self.head}\n")

    def update(self, targets: Mapping[str, str]) -> None:
        """Move every ref or none; ZERO deletes."""
        if not targets:
            return
        script = "".join(f"update {ref} {sha}\n" for ref, sha in targets.items())
        answers = self._mover.ask(f"start\n{script}commit\n".encode())
        if (answers.readline(), answers.readline()) != (b"start: ok\n", b"commit: ok\n"):
            self._mover.close()
            raise GitFailed(f"cannot update {', '.join(targets)}")
        self.refs = {ref: sha for ref, sha in sorted({**self.refs, **targets}.items()) if sha != ZERO}


def _parse_commit(stored: Blob) -> Commit:
    head, _, message = stored.data.decode(errors="replace").partition("\n\n")
    headers = [line.partition(" ")[::2] for line in head.split("\n")]
    parents = tuple(value for key, value in headers if key == "parent")
    fields = dict(headers)
    author, committer = (_parse_person(fields.get(key, "")) for key in ("author", "committer"))
    return Commit(stored.sha, fields["tree"], parents, author, committer, message.rstrip("\n"))


def _parse_person(line: str) -> Person:
    match = re.match(r"(.*?) ?<(.*)> (\d+) (\S+)", line)
    return Person(match[1], match[2], int(match[3]), match[4]) if match else Person(line, "", 0)
