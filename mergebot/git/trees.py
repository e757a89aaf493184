"""The files of a commit: editing its tree with no index, and reading its workflows."""

from collections.abc import Callable

from mergebot.footprint.workflows import FOLDER
from mergebot.git.repository import Git, checked
from mergebot.planning.limits import PARSED_BYTES

_FOLDER = b"040000"
_TYPES = {_FOLDER: b"tree", b"160000": b"commit"}


def with_entry(git: Git, tree: str | None, path: str, entry: tuple[bytes, bytes] | None) -> str:
    """`tree` with this mode and raw object id at `path`, or with nothing there."""
    first, _, rest = path.partition("/")
    name, rows = first.encode(errors="surrogateescape"), _rows(git, tree)
    if rest:
        mode, _, oid = rows.get(name, b"  ").split(b" ")
        if entry or mode == _FOLDER:
            inner = with_entry(git, oid.decode() if mode == _FOLDER else None, rest, entry)
            rows[name] = _row(_FOLDER, bytes.fromhex(inner))
    elif entry:
        rows[name] = _row(*entry)
    else:
        rows.pop(name, None)
    return git.run("mktree", "-z", stdin=b"".join(row + b"\t" + one + b"\0" for one, row in rows.items()))


def _row(mode: bytes, oid: bytes) -> bytes:
    return b" ".join([mode.zfill(6), _TYPES.get(mode.zfill(6), b"blob"), oid.hex().encode()])


def _rows(git: Git, tree: str | None) -> dict[bytes, bytes]:
    if tree is None:
        return {}
    done = checked(git.attempt("ls-tree", "-z", tree))
    return {name: row for row, _, name in (line.partition(b"\t") for line in done.stdout.split(b"\0") if line)}


def read_workflows(git: Git, commit: str) -> dict[str, bytes]:
    """By path. GitHub runs only plain files that lie directly in the folder."""
    return {
        f"{FOLDER}/{name.decode(errors='replace')}": git.read_object(oid.hex(), PARSED_BYTES)
        for mode, name, oid in git.entries(commit, FOLDER)
        if mode.lstrip(b"0").startswith(b"100") and name.endswith((b".yml", b".yaml"))
    }


def text_reader(git: Git, commit: str) -> Callable[[str], str | None]:
    """It reads a file of the commit by any path that a workflow may name, and gives None if there is no such file."""
    tracked = set(git.run("ls-tree", "-r", "-z", "--name-only", commit).split("\0"))

    def read(path: str) -> str | None:
        most = PARSED_BYTES if path.endswith((".json", ".yml", ".yaml")) else None  # scripts are only searched
        return (git.read_file(commit, path, most) or b"").decode(errors="replace") if path in tracked else None

    return read
