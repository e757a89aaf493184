"""Objects, history and merges, with no work tree. Nothing here runs a repository's code.

Git often answers "missing", "no" or "conflict" for what it could not read. Here that is always a `GitError`.
"""

import hashlib
import os
import re
import subprocess
import threading
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, cast

from mergebot.planning.commit_messages import Person, Written
from mergebot.planning.model import Conflict

_TIMEOUT = 30 * 60.0  # a first fetch may be large; a stalled transfer is cut off much sooner
_COMPLAINT = re.compile(rb"^(error:|fatal:|warning: ignoring broken ref)", re.MULTILINE)
_NO_ROOM = re.compile(rb"^(error|fatal): .*(No space left|quota exceeded|File too large|of diskspace)", re.MULTILINE)
_OBJECT_ID = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_FOLDER, _FILE, _LINK = 0o04, 0o10, 0o12  # the top bits of a mode
_HASHES = {40: "sha1", 64: "sha256"}

# What git needs to start and to reach a server. A user's partial clone may need their credentials too.
_INHERITED = re.compile(
    r"PATH|LD_LIBRARY_PATH|TMPDIR|HOME|SSH_AUTH_SOCK|(?i:(https?|all|no)_proxy)"
    r"|GIT_(PROXY_)?SSL_\w+|SSL_CERT_(FILE|DIR)|CURL_CA_BUNDLE"
)
"""In the bot's mirrors, git gets only these variables: `PATH`, `LD_LIBRARY_PATH`, `TMPDIR`, `SSH_AUTH_SOCK`,
`https_proxy`, `http_proxy`, `all_proxy`, `no_proxy`, `GIT_SSL_*`, `GIT_PROXY_SSL_*`, `SSL_CERT_FILE`, `SSL_CERT_DIR`
and `CURL_CA_BUNDLE`."""
_SETTINGS = (
    ("core.attributesFile", os.devnull),  # git reads these two from the home folder even with no config there
    ("core.excludesFile", os.devnull),
    ("core.hooksPath", os.devnull),
    ("core.useReplaceRefs", "false"),
    ("core.commitGraph", "false"),  # a copy of the history that git trusts without checking it
)


class GitError(Exception):
    """Git failed."""


class TooMuch(GitError):
    """Git ran out of time or of disk. That says nothing against the repository's own state."""


@dataclass(frozen=True)
class Identity:
    name: str
    email: str


@dataclass(frozen=True)
class Commit:
    sha: str
    tree: str
    parents: tuple[str, ...]
    time: int


_SCRATCH = Identity("mergebot", "mergebot@invalid")


class Git:
    """One repository. Close it to end the process that reads its objects."""

    def __init__(self, git_dir: Path) -> None:
        self.git_dir = git_dir
        self._reader: subprocess.Popen[bytes] | None = None
        self._reading = threading.Lock()

    def close(self) -> None:
        with self._reading:
            reader, self._reader = self._reader, None
        if reader:
            with suppress(BrokenPipeError), reader:
                reader.kill()

    def environment(self) -> dict[str, str]:
        """The user's git settings could change what a merge gives, and the bot's own secrets are none of git's."""
        return {
            **{name: value for name, value in os.environ.items() if _INHERITED.fullmatch(name)},
            **configured(),
            "GIT_DIR": str(self.git_dir),
            "GIT_CONFIG_GLOBAL": os.devnull,
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_ATTR_NOSYSTEM": "1",
            "GIT_GRAFT_FILE": f"{os.devnull}/none",
            "GIT_NO_REPLACE_OBJECTS": "1",
            "GIT_TERMINAL_PROMPT": "0",
            "LC_ALL": "C",
        }

    def attempt(
        self, *args: str, stdin: bytes = b"", env: Mapping[str, str] | None = None, timeout: float = _TIMEOUT
    ) -> subprocess.CompletedProcess[bytes]:
        environment = self.environment() | dict(env or {})
        try:
            return subprocess.run(["git", *args], input=stdin, env=environment, capture_output=True, timeout=timeout)
        except subprocess.TimeoutExpired as error:
            raise TooMuch(f"git {args[0]}: it did not end within {timeout:.0f} seconds") from error
        except OSError as error:
            raise GitError(f"git {args[0]}: {error}") from error

    def run(self, *args: str, stdin: bytes = b"", env: Mapping[str, str] | None = None) -> str:
        return checked(self.attempt(*args, stdin=stdin, env=env)).stdout.decode(errors="replace").strip()

    def find(self, name: str, most: int | None = None) -> tuple[str, str, bytes] | None:
        """The id, type and content of an object, or None if there is none of that name. For a path, use `read_file`."""
        try:
            found = self._read(name, most)
        except GitError:
            self.close()
            raise
        start, peeled, _ = name.partition("^{")
        if found is None and peeled and self._exists(start):
            raise GitError(f"the repository is damaged: {start} leads to an object that is missing")
        return found

    def _exists(self, name: str) -> bool:
        if _OBJECT_ID.fullmatch(name):
            return self.find(name) is not None
        return self.attempt("rev-parse", "--verify", "--quiet", "--end-of-options", name).returncode == 0

    def _read(self, name: str, most: int | None = None) -> tuple[str, str, bytes] | None:
        with self._reading:
            try:
                self._reader = self._reader or _start_reader(self.environment())
                found = _ask(self._reader, name, most)
                if found and _is_cut(found[1], len(found[2]), most):  # the rest of it is still in the pipe
                    with self._reader as reader:
                        self._reader = None
                        reader.kill()
                return found
            except OSError as error:
                raise GitError(f"git cat-file: {error}") from error

    def read_object(self, oid: str, most: int | None = None) -> bytes:
        """Of a file that has more than `most` bytes, only one more than that is read."""
        found = self.find(oid, most)
        if found is None:
            raise GitError(f"object {oid} is missing")
        return found[2]

    def read_file(self, commit: str, path: str, most: int | None = None) -> bytes | None:
        """None only if the trees on the way to it can be read, and list no such file."""
        folder, _, name = path.rpartition("/")
        oid = None if path.startswith("/") else _among(self.entries(commit, folder), name, _FILE, _LINK)
        return self.read_object(oid, most) if oid else None

    def entries(self, commit: str, folder: str) -> list[tuple[bytes, bytes, bytes]]:
        """The mode, name and raw id of each. It is empty only if the trees on the way list no such folder."""
        found = self.find(f"{commit}^{{tree}}")
        if found is None:
            raise GitError(f"{commit} is not in this repository")
        row = re.compile(rb"([0-7]+) ([^\0]*)\0(.{%d})" % (len(found[0]) // 2), re.DOTALL)
        entries = row.findall(found[2])
        for name in folder.split("/") if folder else ():
            oid = _among(entries, name, _FOLDER)
            entries = row.findall(self.read_object(oid)) if oid else []
        return entries

    def read_note(self, notes: str, commit: str) -> bytes | None:
        """Git files a note under the commit's id, split into as many folders as it sees fit."""
        paths = (
            "/".join([*(commit[2 * i : 2 * i + 2] for i in range(depth)), commit[2 * depth :]]) for depth in (1, 0, 2)
        )
        return next((note for path in paths if (note := self.read_file(notes, path)) is not None), None)

    def commit(self, revision: str) -> Commit:
        found = self.find(f"{revision}^{{commit}}")
        if found is None:
            raise GitError(f"{revision} is not a commit in this repository")
        headers = [line.partition(b" ")[::2] for line in found[2].partition(b"\n\n")[0].split(b"\n")]
        parents = tuple(value.decode() for name, value in headers if name == b"parent")
        stamp = dict(headers).get(b"committer", b"").rpartition(b">")[2].split()
        return Commit(found[0], headers[0][1].decode(), parents, int(stamp[0]) if stamp and stamp[0].isdigit() else 0)

    def is_ancestor(self, commit: str, of: str) -> bool:
        return checked(self.attempt("merge-base", "--is-ancestor", commit, of), 1).returncode == 0

    def contains(self, tip: str, commit: str) -> bool:
        """As `is_ancestor`, for a commit that may never have been fetched. Only a whole history shows it absent."""
        return self.is_ancestor(commit, of=tip) if self.find(commit) else commit in self.run("rev-list", tip).split()

    def merge_bases(self, one: str, *others: str) -> list[str]:
        """The last commits that they share. There are several if each has merged the same third branch."""
        return checked(self.attempt("merge-base", "--all", one, *others), 1).stdout.decode().split()

    def walk(self, tip: str, since: Sequence[str], *options: str) -> list[str]:
        """The lines of `rev-list` for the commits that `tip` has and `since` lack, oldest first."""
        self.merge_bases(tip, *since)  # raises for a gap in the history of `since`, where rev-list would just stop
        return self.run("rev-list", "--reverse", *options, tip, "--not", *since).splitlines()

    def first_parents(self, since: str, tip: str, most: int = -1) -> list[Commit]:
        """The commits that the branch has pointed at since `since`, oldest first."""
        return [self.commit(sha) for sha in self.walk(tip, [since], "--first-parent", f"--max-count={most}")]

    def write_commit(
        self, tree: str, parents: Sequence[str], message: str = "scratch", *, by: Identity = _SCRATCH, at: float = 0
    ) -> str:
        """Equal arguments give the same commit, on any machine."""
        who = f"{by.name} <{by.email}> {int(at)} +0000"
        lines = [f"tree {tree}", *(f"parent {parent}" for parent in parents), f"author {who}", f"committer {who}"]
        body = "\n".join([*lines, "", message.replace("\0", "").strip(), ""]).encode(errors="replace")
        return self.run("hash-object", "-w", "-t", "commit", "--stdin", stdin=body)

    def merge(self, ours: str, theirs: str) -> str | Conflict:
        """The tree of a three-way merge of two commits."""
        done = self.attempt("merge-tree", "--write-tree", "--name-only", "--messages", "-z", ours, theirs)
        if b"unrelated histories" in done.stderr and not self.merge_bases(ours, theirs):
            return Conflict(())
        outcome, _, messages = checked(done, 1).stdout.partition(b"\0\0")
        tree, *paths = outcome.decode(errors="replace").rstrip("\0").split("\0")
        if not tree:  # a bad ref exits with 1, as a conflict does
            raise failure(done)
        # Git does not check the files that it merges line by line against their ids. Reading them does.
        if merged := re.findall(rb"([^\0]+)\0Auto-merging\0", messages):
            for side, path in product((ours, theirs, *self.merge_bases(ours, theirs)), merged):
                self.read_file(side, path.decode(errors="surrogateescape"))
        if done.returncode == 0:
            return tree
        # A file that a folder displaces is listed under a name that has its side's commit added.
        paths = [path.removesuffix(f"~{ours}").removesuffix(f"~{theirs}") for path in paths]
        return Conflict(tuple(dict.fromkeys(paths)) or ("a renamed directory",))

    def rebase(self, head: str, onto: str) -> str | Conflict:
        """The tree left by replaying the commits of `head`, merges aside, one by one."""
        tree = self.commit(onto).tree
        for sha in self.walk(head, [onto], "--topo-order", "--no-merges"):
            parents = self.commit(sha).parents
            if not parents:
                return Conflict(())
            # Before 2.40 merge-tree takes no --merge-base, so give both sides the same parent.
            merged = self.merge(self.write_commit(tree, parents), sha)
            if isinstance(merged, Conflict):
                return merged
            tree = merged
        return tree


def _among(entries: Sequence[tuple[bytes, bytes, bytes]], name: str, *kinds: int) -> str | None:
    wanted = name.encode(errors="surrogateescape")
    return next((oid.hex() for mode, one, oid in entries if one == wanted and int(mode, 8) >> 12 in kinds), None)


def failure(done: subprocess.CompletedProcess[bytes]) -> GitError:
    kind = TooMuch if _NO_ROOM.search(done.stderr) else GitError
    return kind(f"git {done.args[1]}: {done.stderr.decode(errors='replace').strip()[-1000:]}")


def checked(done: subprocess.CompletedProcess[bytes], *answers: int) -> subprocess.CompletedProcess[bytes]:
    """`answers` are the exit codes, besides 0, that mean no failure. No code counts if git has complained."""
    if done.returncode not in (0, *answers) or _COMPLAINT.search(done.stderr):
        raise failure(done)
    return done


def configured(*more: tuple[str, str]) -> dict[str, str]:
    """The variables that give git our settings, and these."""
    environment = {"GIT_CONFIG_COUNT": str(len(_SETTINGS) + len(more))}
    for index, (name, value) in enumerate((*_SETTINGS, *more)):
        environment |= {f"GIT_CONFIG_KEY_{index}": name, f"GIT_CONFIG_VALUE_{index}": value}
    return environment


def verified(oid: str, kind: str, content: bytes) -> bytes:
    """Git hands out whatever is stored under an id."""
    digest = hashlib.new(_HASHES[len(oid)], f"{kind} {len(content)}\0".encode())
    digest.update(content)
    if digest.hexdigest() != oid:
        raise GitError(f"object {oid} is corrupt")
    return content


def _start_reader(environment: Mapping[str, str]) -> subprocess.Popen[bytes]:
    pipe = subprocess.PIPE
    reader = subprocess.Popen(["git", "cat-file", "--batch"], env=environment, stdin=pipe, stdout=pipe, stderr=pipe)
    if reader.stderr:
        os.set_blocking(reader.stderr.fileno(), False)
    return reader


def _is_cut(kind: str, size: int, most: int | None) -> bool:
    return most is not None and size > most and kind == "blob"


def _start_of(output: IO[bytes], oid: str, most: int) -> bytes:
    if len(start := output.read(most + 1)) <= most:
        raise GitError(f"git cannot read {oid}: cat-file ended")
    return start


def _ask(reader: subprocess.Popen[bytes], name: str, most: int | None) -> tuple[str, str, bytes] | None:
    if "\n" in name or not reader.stdin or not reader.stdout or not reader.stderr:
        return None
    reader.stdin.write(os.fsencode(name) + b"\n")
    reader.stdin.flush()
    header = reader.stdout.readline().decode(errors="replace").split()
    size = int(header[2]) if header and header[-1].isdigit() else None
    if most is not None and size is not None and _is_cut(header[1], size, most):
        return header[0], header[1], _start_of(reader.stdout, header[0], most)
    content = b"" if size is None else reader.stdout.read(size)
    ended = not header or (size is not None and reader.stdout.read(1) != b"\n")
    said = reader.stderr.read() or b""
    if ended or (size is None and _COMPLAINT.search(said)):
        raise GitError(f"git cannot read {name}: {said.decode(errors='replace').strip()[-1000:] or 'cat-file ended'}")
    return None if size is None else (header[0], header[1], verified(header[0], header[1], content))


def read_objects(git: Git, oids: Sequence[str], most: int | None = None) -> Iterator[tuple[str, bytes]]:
    """The id and content of each object, all of which must exist. One request is far quicker than one for each.

    Only one object is in memory at a time. `most` is as for `read_object`.
    """
    while oids:
        oids = yield from _read_up_to_a_cut(git, oids, most)


def _read_up_to_a_cut(
    git: Git, oids: Sequence[str], most: int | None
) -> Generator[tuple[str, bytes], None, Sequence[str]]:
    """Returns those that are left, since git cannot be made to skip the rest of a file."""
    command, environment = ["git", "cat-file", "--batch", "--buffer"], git.environment()
    try:
        with TemporaryFile() as wanted, TemporaryFile() as said:
            wanted.write("\n".join(oids).encode())
            wanted.seek(0)
            with subprocess.Popen(
                command, env=environment, stdin=wanted, stdout=subprocess.PIPE, stderr=said
            ) as reader:
                output = cast(IO[bytes], reader.stdout)
                for count, oid in enumerate(oids, 1):
                    header = output.readline().decode().split()
                    if len(header) != 3:
                        said.seek(0)
                        why = said.read().decode(errors="replace").strip()[-1000:]
                        raise GitError(f"git cannot read {oid}: {why}" if why else f"object {oid} is missing")
                    if most is not None and _is_cut(header[1], int(header[2]), most):
                        yield oid, _start_of(output, oid, most)
                        reader.kill()
                        return oids[count:]
                    yield oid, verified(oid, header[1], output.read(int(header[2])))
                    output.read(1)
    except OSError as error:
        raise GitError(f"git cat-file: {error}") from error
    return ()


def written(git: Git, head: str, *since: str) -> Iterator[Written]:
    """Oldest first, one at a time. Whoever only merged the base in wrote none of it, so merges are left out."""
    for sha in git.walk(head, since, "--topo-order", "--no-merges"):
        front, _, message = git.read_object(sha).partition(b"\n\n")
        headers = dict(line.partition(b" ")[::2] for line in reversed(front.split(b"\n")))
        encoding = headers.get(b"encoding", b"utf-8").decode(errors="replace")
        name, _, rest = _decoded(headers.get(b"author", b""), encoding).partition("<")
        yield Written(Person(name.strip(), rest.partition(">")[0]), _decoded(message, encoding))


def _decoded(text: bytes, encoding: str) -> str:
    try:
        return text.decode(encoding, errors="replace")
    except (LookupError, ValueError):
        return text.decode(errors="replace")
