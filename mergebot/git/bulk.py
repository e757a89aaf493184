"""Many objects in one request. Asked for one by one, most of the time goes on waiting for git to wake."""

from collections.abc import Iterator, Sequence

from mergebot.git.repository import Git, GitError, checked, verified


def read_objects(git: Git, oids: Sequence[str]) -> Iterator[tuple[str, bytes]]:
    """The id and content of each of these objects, all of which must exist."""
    done = checked(git.attempt("cat-file", "--batch", "--buffer", stdin="\n".join(oids).encode()))
    output, position = done.stdout, 0
    while position < len(output):
        start = output.index(b"\n", position) + 1
        oid, kind, *size = output[position:start].decode().split()
        if not size:
            raise GitError(f"object {oid} is missing")
        position = start + int(size[0]) + 1
        yield oid, verified(oid, kind, output[start : position - 1])
