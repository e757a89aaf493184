"""Git with few processes: loose objects are read and written here, and fetches and pushes need no socket.

The answers are git's own, so `Git` and `Mirror` make of them what they always do. Merges, and anything unusual, are
left to git. A test holds an episode that is played this way to the ruling of one that is played with git alone.
"""

import hashlib
import re
import subprocess
import zlib
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from mergebot.git import Git, Mirror, Remote
from mergebot.planning.model import Conflict
from mergebot.testing.chaos.direct_api import ask
from mergebot.testing.chaos.stage import Stage
from mergebot.testing.sandbox.bare import ZERO, Blob, GitFailed, Objects
from mergebot.testing.sandbox.routes.smart_http import packets

_NAME = re.compile(r"([0-9a-f]{40}|refs/[\w/]+)(\^\{tree\}|\^\{commit\}|:[\w./]+|)")
_PACKED_AS = {"commit": 1, "tree": 2, "blob": 3}


class _Fatal(Exception):
    """What git would say as it gave up."""


class DirectGit(Git):
    """For a repository that has no packs, no damage and no large files."""

    @cached_property
    def objects(self) -> Objects:
        return Objects(self.git_dir)

    def close(self) -> None:
        self.objects.close()
        super().close()

    def _read(self, name: str, most: int | None = None) -> tuple[str, str, bytes] | None:
        if not (parts := _NAME.fullmatch(name)):
            return super()._read(name, most)
        found = self.objects.loose(self._target(parts[1]))
        if found and found.type == "commit" and parts[2] not in ("", "^{commit}"):
            found = self.objects.loose(found.data[5:45].decode())
        if found and parts[2].startswith(":"):
            for step in parts[2][1:].split("/"):
                found = found and self.objects.loose(found.entries().get(step, ("", ZERO))[1])
        return (found.sha, found.type, found.data) if found else None

    def _target(self, name: str) -> str:
        try:
            return (self.git_dir / name).read_text().strip() if name.startswith("refs/") else name
        except FileNotFoundError:
            return ZERO

    def attempt(self, *args: str, stdin: bytes = b"", **how: Any) -> subprocess.CompletedProcess[bytes]:
        try:
            answer = self._answer(args, stdin, how.get("env") or {})
        except GitFailed:
            answer = None
        except _Fatal as fatal:
            return subprocess.CompletedProcess(["git", *args], 128, b"", f"fatal: {fatal}\n".encode())
        if answer is None:
            return super().attempt(*args, stdin=stdin, **how)
        return subprocess.CompletedProcess(["git", *args], answer[0], "".join(answer[1]).encode(), b"")

    def _answer(self, args: Sequence[str], stdin: bytes, env: Mapping[str, str]) -> tuple[int, list[str]] | None:
        """The exit code and the lines of output, or None to leave it to git."""
        match args:
            case ["hash-object", "-w", "-t", "commit", "--stdin"]:
                return 0, [self.objects.write("commit", stdin)]
            case ["merge-base", "--is-ancestor", commit, tip]:
                return int(self.objects.commit(commit).sha not in self._history(tip)), []
            case ["merge-base", "--all", one, other]:
                common = self._history(one) & self._history(other)
                best = common - {parent for sha in common for parent in self.objects.commit(sha).parents}
                return (0, list(best)) if len(best) == 1 else None
            case ["rev-list", "--reverse", "--first-parent", most, tip, "--not", since] if "max-count" in most:
                line = [f"{sha}\n" for sha in self._first_parents(self._target(tip), self._history(since))]
                return (0, line[::-1]) if most.endswith("=-1") or len(line) <= int(most.partition("=")[2]) else None
            case [*_, "gc", "--auto", "--quiet"]:
                return 0, []
        return None

    def _history(self, tip: str) -> frozenset[str]:
        return self.objects.ancestors(self._target(tip))

    def _first_parents(self, tip: str, known: frozenset[str]) -> Iterator[str]:
        while tip and tip not in known:
            yield tip
            tip = next(iter(self.objects.commit(tip).parents), "")


class DirectMirror(DirectGit, Mirror):
    def __init__(self, stage: Stage, merges: dict[tuple[str, ...], str | Conflict], git_dir: Path, remote: Remote):
        super().__init__(git_dir, remote)
        self._sandbox, self._origin, self._merges = stage.sandbox, stage.objects, merges

    def merge(self, ours: str, theirs: str) -> str | Conflict:
        """Git makes each once in a mirror, however often the bot is killed and forgets it."""
        if not (self.objects.loose(ours) and self.objects.loose(theirs)):
            return super().merge(ours, theirs)
        if (key := (self.open(), ours, theirs)) not in self._merges:
            self._merges[key] = super().merge(ours, theirs)
        return self._merges[key]

    def _answer(self, args: Sequence[str], stdin: bytes, env: Mapping[str, str]) -> tuple[int, list[str]] | None:
        token = next((value.partition(": ")[2] for value in env.values() if value.startswith("Authorization")), "")
        match args:
            case ["fetch", *_, "--stdin"]:
                self._ask(token, "GET", "info/refs?service=git-upload-pack")
                self._take(stdin.decode().split())
                return 0, []
            case ["fetch", *rest] if "--prune" in rest:
                self._fetch_refs(token, [one[1:].split(":") for one in rest if one.startswith("+")])
                return 0, []
            case ["ls-remote", "--heads", _, ref]:
                return 0, [f"{sha}\t{name}\n" for name, sha in self._listed(token, [ref]).items()]
            case ["push", *rest]:
                return self._push_refs(token, rest)
        return super()._answer(args, stdin, env)

    def _ask(self, token: str, method: str, path: str, body: bytes = b"") -> str:
        headers = {"Authorization": token, "Git-Protocol": "version=2"}
        answer = ask(self._sandbox, method, f"{self._remote.url}/{path}", headers, body)
        if answer.status == 401:
            raise _Fatal("could not read Username: terminal prompts disabled")
        if answer.status != 200:
            raise _Fatal(f"RPC failed; HTTP {answer.status}" if answer.status else "the remote end hung up")
        return answer.body.decode(errors="replace")

    def _listed(self, token: str, prefixes: Sequence[str]) -> dict[str, str]:
        command = packets("command=ls-refs", "object-format=sha1")[:-4] + b"0001"
        wanted = packets("peel", "symrefs", "unborn", *(f"ref-prefix {prefix}" for prefix in prefixes))
        return _refs_in(self._ask(token, "POST", "git-upload-pack", command + wanted))

    def _fetch_refs(self, token: str, specs: Sequence[Sequence[str]]) -> None:
        """No other ref is named like a base's notes here, so a pattern matches one ref or none."""
        listed = self._listed(token, [source.rstrip("*") for source, _ in specs])
        for source, target in specs:
            file = self.git_dir / target.rstrip("*")
            if sha := listed.get(source.rstrip("*")):
                self._take([sha])
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_text(f"{sha}\n")
            elif source.endswith("*"):
                file.unlink(missing_ok=True)
            else:
                raise _Fatal(f"couldn't find remote ref {source}")

    def _take(self, commits: Sequence[str]) -> None:
        if unknown := [commit for commit in commits if not self._origin.loose(commit)]:
            raise _Fatal(f"remote error: upload-pack: not our ref {unknown[0]}")
        for one in _lacking(self.objects, self._origin, commits):
            self.objects.write(one.type, one.data)

    def _push_refs(self, token: str, args: Sequence[str]) -> tuple[int, list[str]]:
        leases = dict(one.partition("=")[2].split(":") for one in args if one.startswith("--force-with-lease="))
        wanted = {ref: new or ZERO for new, ref in (one.split(":") for one in args[-len(leases) :])}
        pack = _pack(_lacking(self._origin, self.objects, [new for new in wanted.values() if new != ZERO]))
        there = _refs_in(self._ask(token, "GET", "info/refs?service=git-receive-pack"))
        ends = {ref: ("=", "[up to date]") for ref, new in wanted.items() if there.get(ref) == new}
        stale = [ref for ref in wanted if ref not in ends and there.get(ref, "") != leases[ref]]
        ends |= dict.fromkeys(stale, ("!", "[rejected] (stale info)"))
        if stale and "--atomic" in args:
            ends = dict.fromkeys(wanted, ("!", "[rejected] (atomic push failed)")) | ends
        if commands := [f"{there.get(ref, ZERO)} {new} {ref}" for ref, new in wanted.items() if ref not in ends]:
            commands[0] += "\0 report-status" + (" atomic" if "--atomic" in args else "")
            report = self._ask(token, "POST", "git-receive-pack", packets(*commands) + pack)
            for word, ref, why in re.findall(r"(ok|ng) (refs/\S+) ?(.*)", report):
                ends[ref] = ("+", "") if word == "ok" else ("!", f"[remote rejected] ({why})")
        lines = [f"{flag}\t{wanted[ref]}:{ref}\t{summary}\n" for ref, (flag, summary) in ends.items()]
        return int(any(line.startswith("!") for line in lines)), lines


def _refs_in(listing: str) -> dict[str, str]:
    return {ref: sha for sha, ref in re.findall(r"([0-9a-f]{40}) (refs/[^\s\0]+)", listing)}


def _lacking(target: Objects, source: Objects, commits: Sequence[str]) -> list[Blob]:
    """All that these commits need, as far down as `target` lacks it."""
    found: dict[str, Blob] = {}
    pending = list(commits)
    while pending:
        if (sha := pending.pop()) in found or target.loose(sha):
            continue
        if (one := source.loose(sha)) is None:
            raise GitFailed(f"no object {sha}")
        found[sha] = one
        pending += [entry for _, entry in one.entries().values()]
        if one.type == "commit":
            pending += [source.commit(sha).tree, *source.commit(sha).parents]
    return list(found.values())


def _pack(objects: Sequence[Blob]) -> bytes:
    pack = bytearray(b"PACK" + (2).to_bytes(4) + len(objects).to_bytes(4))
    for one in objects:
        byte, rest = _PACKED_AS[one.type] << 4 | len(one.data) & 0xF, len(one.data) >> 4
        while rest:
            pack.append(byte | 0x80)
            byte, rest = rest & 0x7F, rest >> 7
        pack += bytes([byte]) + zlib.compress(one.data, 1)
    return bytes(pack) + hashlib.sha1(pack, usedforsecurity=False).digest()
