"""Who wrote the commits of a branch, and what they said."""

from collections.abc import Iterator

from mergebot.git.repository import Git
from mergebot.planning.commit_messages import Person, Written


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
