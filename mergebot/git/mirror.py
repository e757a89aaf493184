"""A bare copy of one repository on GitHub. It is a cache, and may vanish at any moment."""

import hashlib
import math
import os
import re
import shutil
import subprocess
import time
import uuid
from base64 import b64encode
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from glob import glob
from pathlib import Path
from urllib.parse import quote

from mergebot.git.repository import Git, GitError, Identity, TooMuch, configured, failure

_PUSH_TIMEOUT = 120.0
"""Time that a push may take. Its outcome is then unknown, and the bot reads it back."""
_FETCH_TIMEOUT = 30 * 60.0
"""Time that a fetch may take. A pull request that is too large for it waits, with the reason."""
_LEFT_ALONE_FOR = 10 * 60.0
"""Time between fetches of a pull request that was too large. It waits meanwhile, as each try may fill the disk."""
_LEAST_ROOM = 2**20
_WORTH_A_PROCESS = 100  # objects to look up
_LONGEST_NOTES_NAME = 235  # a whole ref may have 255 bytes, and quoting can triple a branch's name
"""Characters of the base's percent-encoded name in the ref of its certificates. A longer name is cut, and ends in a
hash."""
_NO_ENTRY = re.compile(rb"Authentication failed|could not read Username|returned error: 401")
_NO_SUCH_COMMIT = re.compile(rb"not our ref|unadvertised object")
_REMOTE_FAULT = re.compile(
    rb"unable to access|RPC failed|early EOF|hung up|remote:|remote ref|not found|expected flush"
)
_DAMAGE = re.compile(
    rb"^(error|fatal): (object file .* is empty|(loose|packed) object .* is corrupt|corrupt loose|inflate:|packfile "
    rb"|bad (tree )?object|missing \w+ object|hash mismatch|(pack has \d+ )?unresolved delta"
    rb"|(unable to|could not|failed to) (read|unpack|parse) (\w+ ){0,2}[0-9a-f]{40})"
    rb"|\(missing necessary objects\)$",
    re.IGNORECASE | re.MULTILINE,
)
_TURNED_AWAY = re.compile(r"(returned error:|HTTP) (403|413)")
_NOT_PERMITTED = re.compile(r"without `workflows` permission|(returned error:|HTTP) 403")
_NAMES = re.compile(r"`[^`]*`|refs/\S+")  # of files and branches, in which any word may occur
_MOVED = re.compile(r"stale info|fetch first|non-fast-forward|cannot lock ref|failed to (update|lock)|but expected")
_SERVER_FAULT = re.compile(r"internal (server )?error|\(failure\)|unpacker error|time(d )?out", re.IGNORECASE)


class Unreachable(GitError):
    """The fault is the remote's or the network's, and not the mirror's."""


class Denied(Unreachable):
    """The remote turned down a fresh token, so nothing was written."""


@dataclass(frozen=True)
class Remote:
    url: str
    token: Callable[[bool], str]  # given True, it replaces a token that was refused


@dataclass(frozen=True)
class Tips:
    base: str
    notes: str | None


@dataclass(frozen=True)
class RefUpdate:
    """A compare-and-swap. None stands for a ref that does not exist."""

    ref: str
    old: str | None
    new: str | None


class PushOutcome(Enum):
    DONE = auto()
    MOVED = auto()  # a ref was not where it was expected
    REFUSED = auto()
    UNKNOWN = auto()


@dataclass(frozen=True)
class PushResult:
    outcome: PushOutcome
    detail: str = ""


def notes_ref(base: str) -> str:
    """Where a base's certificates are published. Quoting keeps `release` and `release/1` from clashing."""
    name = quote(base, safe="")
    if len(name) > _LONGEST_NOTES_NAME:
        name = f"{name[:200]}+{hashlib.sha256(base.encode()).hexdigest()[:16]}"
    return f"refs/notes/landings/{name}"


def is_full(folder: Path) -> bool:
    """Whether its disk is. A folder that is not there needs no room."""
    with suppress(OSError):
        return shutil.disk_usage(folder).free < _LEAST_ROOM
    return False


class Mirror(Git):
    """Only one pass at a time may use a mirror, since it clears away what any other git would be writing."""

    def __init__(self, git_dir: Path, remote: Remote) -> None:
        super().__init__(git_dir)
        self._remote = remote
        self.waiting_since = math.inf  # for the remote, on the monotonic clock

    def environment(self) -> dict[str, str]:
        return super().environment() | {"HOME": os.devnull}  # or curl would sign in with the account's .netrc

    def open(self) -> str:
        """Make sure that the mirror exists, and return a name that changes whenever it is made anew."""
        marker = self.git_dir / "generation"
        with suppress(OSError):
            return marker.read_bytes().hex()  # whatever the bytes are, they are a name
        fresh = self.git_dir.with_name(f"{self.git_dir.name}.{uuid.uuid4().hex}")
        try:
            fresh.mkdir(parents=True, mode=0o700)
            Git(fresh).run("init", "--bare", "--quiet", "--template=")
            (fresh / marker.name).write_text(fresh.name)
            self.discard()
            fresh.rename(self.git_dir)
            return marker.read_bytes().hex()
        except OSError as error:
            raise GitError(f"cannot create the mirror: {error}") from error
        finally:
            shutil.rmtree(fresh, ignore_errors=True)

    def check_room(self) -> None:
        if is_full(self.git_dir):
            raise TooMuch("the disk that holds the mirrors is full")

    def discard(self) -> None:
        self.close()
        shutil.rmtree(self.git_dir, ignore_errors=True)

    def fetch_base(self, base: str) -> Tips:
        """Ask the remote itself where the base is: GitHub's API can lag behind it."""
        local = self._namespace(base)
        # Only a queue's one writer uses these refs, so a lock on them was left by a process that died.
        for lock in (self.git_dir / local).glob("*.lock"):
            lock.unlink(missing_ok=True)
        before = self.find(f"{local}/head")
        # A pattern is the only refspec that may match nothing.
        _required(self._fetch("--prune", f"+refs/heads/{base}:{local}/head", f"+{notes_ref(base)}*:{local}/notes*"))
        # Notes first: if the head is still there afterwards, missing notes are not those of a vanished mirror.
        notes, head = self.find(f"{local}/notes"), self.find(f"{local}/head")
        if head is None:
            raise GitError("the mirror vanished during a fetch")
        if head != before:  # git would look for garbage after every fetch, though most bring nothing
            # No ref reaches the trial merges. Unless they are packed too, they would call for another gc at once.
            self.attempt("-c", "gc.autoDetach=false", "-c", "gc.cruftPacks=true", "gc", "--auto", "--quiet")
            self._remove_temporary_files()
        return Tips(head[0], notes[0] if notes else None)

    def fetch_notes(self, base: str) -> str | None:
        """Certificates outlive their base."""
        local = f"{self._namespace(base)}/notes"
        (self.git_dir / f"{local}.lock").unlink(missing_ok=True)
        _required(self._fetch("--prune", f"+{notes_ref(base)}*:{local}*"))
        notes = self.find(local)
        if notes is None and not (self.git_dir / "generation").exists():
            raise GitError("the mirror vanished during a fetch")
        return notes[0] if notes else None

    def fetch_tip(self, branch: str) -> str:
        """With no history, and so only for a mirror that is thrown away afterwards."""
        _required(self._fetch("--depth=1", f"+refs/heads/{branch}:refs/tip"))
        return self.commit("refs/tip").sha

    def fetch_commits(self, commits: Iterable[str]) -> set[str]:
        """Fetch by id, since `refs/pull/N/head` can lag. Returns those that the remote does not have."""
        absent = self._absent(list(commits))
        if not absent:
            return set()
        if self._fetch_whole(sorted(absent)):
            return set()
        return absent if len(absent) == 1 else {lost for commit in absent for lost in self.fetch_commits([commit])}

    def _fetch_whole(self, commits: Sequence[str]) -> bool:
        """Returns whether the remote has them all. What was too much to fetch leaves nothing on the disk."""
        for note in (self.git_dir / f"too-much-{commit}" for commit in commits):
            with suppress(OSError):
                if 0 <= time.time() - note.stat().st_mtime < _LEFT_ALONE_FOR:
                    raise TooMuch(note.read_text(errors="replace"))
                note.unlink()
        before = self._object_files()
        try:
            done = self._fetch("--stdin", stdin="\n".join(commits).encode())
            if done.returncode and _NO_SUCH_COMMIT.search(done.stderr):
                return False
            _required(done)
        except TooMuch as error:
            self.close()
            for file in self._object_files() - before:
                (self.git_dir / file).unlink(missing_ok=True)
            self.check_room()
            if len(commits) == 1:
                with suppress(OSError):
                    (self.git_dir / f"too-much-{commits[0]}").write_text(str(error))
            raise
        return True

    def _object_files(self, pattern: str = "*") -> set[str]:
        return set(glob(f"objects/*/{pattern}", root_dir=self.git_dir))  # noqa: PTH207 (it lets folders vanish)

    def _remove_temporary_files(self) -> None:
        """Git leaves them when it fails, and they can be as large as the disk."""
        for file in self._object_files("tmp_*"):
            (self.git_dir / file).unlink(missing_ok=True)

    def _absent(self, commits: Sequence[str]) -> set[str]:
        """A fetch that is under way, or was cut short, leaves a commit without its tree. Another completes it."""
        if len(commits) < _WORTH_A_PROCESS:
            return {commit for commit in commits if not self._read(f"{commit}^{{tree}}")}
        names = "".join(f"{commit}^{{tree}}\n" for commit in commits).encode()
        kinds = self.run("cat-file", "--batch-check=%(objecttype)", "--buffer", stdin=names).splitlines()
        return {commit for commit, kind in zip(commits, kinds, strict=True) if kind != "tree"}

    def remote_ref(self, ref: str) -> str | None:
        try:
            done = _required(self._reach("ls-remote", "--heads", self._remote.url, ref))
        except TooMuch as error:
            raise Unreachable(str(error)) from error
        return next((sha for sha, name in _rows(done.stdout) if name == ref), None)

    def push(self, updates: Sequence[RefUpdate], *, atomic: bool = False) -> list[PushResult]:
        """A result for each update. A token lacks permissions granted since it was made, so a new one gets a try."""
        results = self._push(updates, atomic, renew=False)
        refused = all(result.outcome is PushOutcome.REFUSED for result in results)
        if refused and any(_NOT_PERMITTED.search(result.detail) for result in results):
            return self._push(updates, atomic, renew=True)
        return results

    def _push(self, updates: Sequence[RefUpdate], atomic: bool, *, renew: bool) -> list[PushResult]:
        self._remote.token(renew)
        done = self._reach(
            "push",
            "--porcelain",
            *(["--atomic"] if atomic else []),
            *(f"--force-with-lease={update.ref}:{update.old or ''}" for update in updates),
            self._remote.url,
            *(f"{update.new or ''}:{update.ref}" for update in updates),
            timeout=_PUSH_TIMEOUT,
        )
        stderr = done.stderr.decode(errors="replace")
        statuses = {row[1].partition(":")[2]: (row[0], row[2]) for row in _rows(done.stdout) if len(row) == 3}
        return [_push_result(statuses.get(update.ref), stderr) for update in updates]

    def write_note(self, notes: str | None, commit: str | None, text: str, *, by: Identity, at: float) -> str:
        """A successor to the notes commit `notes` that annotates `commit`, or that only has `text` for a message."""
        message = f"Certify {commit}" if commit else text
        scratch = "refs/scratch/notes"
        script = [
            f"commit {scratch}\nmark :1\ncommitter {by.name} <{by.email}> {int(at)} +0000\n",
            _data(message),
            f"from {notes}\n" if notes else "",
            f"M 100644 inline {commit[:2]}/{commit[2:]}\n{_data(text)}" if commit else "",
            f"\nget-mark :1\nreset {scratch}\n\n",  # the reset leaves no ref behind
        ]
        return self.run("fast-import", "--quiet", stdin="".join(script).encode())

    def _fetch(self, *args: str, stdin: bytes = b"") -> subprocess.CompletedProcess[bytes]:
        options = ("--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules")
        done = None
        try:
            done = self._reach("fetch", *options, self._remote.url, *args, stdin=stdin, timeout=_FETCH_TIMEOUT)
        finally:
            if done is None or done.returncode:
                self._remove_temporary_files()
        return done

    def _reach(self, *args: str, stdin: bytes = b"", timeout: float = 60) -> subprocess.CompletedProcess[bytes]:
        for renew in (False, True):
            settings, self.waiting_since = self._settings(renew, writes=args[0] == "push"), time.monotonic()
            try:
                done = self.attempt(*args, stdin=stdin, env=settings, timeout=timeout)
            finally:
                self.waiting_since = math.inf
            if _DAMAGE.search(done.stderr + done.stdout):
                # A push that fails only counts as unknown, so nobody else would have the mirror made anew.
                (self.git_dir / "generation").unlink(missing_ok=True)
                raise failure(done)
            if not (done.returncode and _NO_ENTRY.search(done.stderr)):
                return done
        raise Denied(f"git {args[0]}: GitHub refused the installation's token")

    def _settings(self, renew: bool, *, writes: bool) -> dict[str, str]:
        """The token travels in the environment: never in arguments, and never in the mirror's config."""
        secret = b64encode(f"x-access-token:{self._remote.token(renew)}".encode()).decode()
        header = f"http.{self._remote.url}.extraHeader"
        settings = [
            (header, f"Authorization: Basic {secret}"),
            ("http.lowSpeedLimit", "1"),
            ("http.lowSpeedTime", "60"),
            ("maintenance.auto", "false"),
        ]
        if writes:
            # When a connection that it has reused dies, curl sends the request again, and git never knows.
            settings += [("http.version", "HTTP/1.1"), (header, "Connection: close")]
        return configured(*settings) | {"GIT_ALLOW_PROTOCOL": "http:https"}

    @staticmethod
    def _namespace(base: str) -> str:
        return f"refs/bases/{hashlib.sha256(base.encode()).hexdigest()[:16]}"


def _required(done: subprocess.CompletedProcess[bytes]) -> subprocess.CompletedProcess[bytes]:
    if done.returncode:
        error = failure(done)  # a full disk also breaks the transfer off
        raise Unreachable(str(error)) if _REMOTE_FAULT.search(done.stderr) and type(error) is GitError else error
    return done


def _rows(output: bytes) -> list[list[str]]:
    """Split as bytes: a ref's name may hold characters that end a line of text."""
    return [line.decode(errors="replace").split("\t") for line in output.splitlines()]


def _data(text: str) -> str:
    return f"data {len(text.encode())}\n{text}\n"


def _push_result(status: tuple[str, str] | None, stderr: str) -> PushResult:
    if status is None:
        outcome = PushOutcome.REFUSED if _TURNED_AWAY.search(stderr) else PushOutcome.UNKNOWN
        return PushResult(outcome, stderr.strip()[-500:])
    flag, summary = status
    if flag != "!":
        return PushResult(PushOutcome.DONE)
    said = " ".join(line.removeprefix("remote:").strip() for line in stderr.splitlines() if line.startswith("remote:"))
    detail = " ".join(f"{summary} {said}".split())
    if summary.startswith("[remote failure]") or _SERVER_FAULT.search(_NAMES.sub("", summary)):
        return PushResult(PushOutcome.UNKNOWN, detail)
    moved = summary.startswith("[rejected]") or _MOVED.search(_NAMES.sub("", detail))
    return PushResult(PushOutcome.MOVED if moved else PushOutcome.REFUSED, detail)
