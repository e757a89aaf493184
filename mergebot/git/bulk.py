"""Many objects in one request. Asked for one by one, most of the time goes on waiting for git to wake."""

from collections.abc import Iterator, Sequence

from mergebot.git.repository import Git, failure


def read_objects(git: Git, oids: Sequence[str]) -> Iterator[tuple[str, bytes]]:
    """The id and content of each of these objects that exists."""
    done = git.attempt("cat-file", "--batch=%(objectname) %(objectsize)", "--buffer", stdin="\n".join(oids).encode())
    if done.returncode:
        raise failure(done)
    output, position = done.stdout, 0
    while position < len(output):
        start = output.index(b"\n", position) + 1
        oid, size = output[position:start].split()
        position = start
        if size.isdigit():
            position += int(size) + 1
            yield oid.decode(), output[start : position - 1]
