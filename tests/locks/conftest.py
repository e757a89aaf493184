import pytest

from mergebot.footprint.ecosystems import PARSERS


class LockFile:
    """A lock file whose members live in `packages/<name>`."""

    def __init__(self, name, text, members):
        self.name, self.text, self.members = name, text, members

    def slices(self, text=None):
        lock = PARSERS[self.name]((text or self.text).encode())
        found = {member: lock.slice([(f"packages/{member}", member)]) for member in self.members}
        assert all(found.values())
        return found

    def edited(self, old, new):
        assert self.text.count(old) == 1
        return LockFile(self.name, self.text.replace(old, new), self.members)

    def moved_by(self, old, new=None):
        """The members whose slices an edit changes."""
        before, after = self.slices(), self.edited(old, f"{old}2" if new is None else new).slices()
        return {member for member in self.members if before[member] != after[member]}


@pytest.fixture
def lock_file():
    return lambda name, text: LockFile(name, text, ("api", "core", "web"))
