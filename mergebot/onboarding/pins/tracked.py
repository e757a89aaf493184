"""A clone's tracked files, as they are in the working tree."""

import os
import stat
from collections.abc import Iterator, Mapping
from pathlib import Path

from mergebot.config.parsing import decode
from mergebot.footprint.ecosystems.documents import Unreadable
from mergebot.git.clones import git_in
from mergebot.onboarding.reading import OnboardingError

MOST_BYTES = 2**20
"""Size of a file that `mergebot pins` reads. A larger one is listed as not checked, and does not fail `--check`."""


class TrackedFiles(Mapping[str, str]):
    """Texts by path, read when asked for. A link is followed only within the working tree."""

    def __init__(self, root: Path) -> None:
        self._root = root.resolve()
        listed = git_in(root, "ls-files", "-z")
        if listed.returncode:
            raise OnboardingError(f"git cannot list the files of {root}: {os.fsdecode(listed.stderr).strip()}")
        paths = filter(None, os.fsdecode(listed.stdout).split("\0"))
        self._paths = dict.fromkeys(path for path in paths if os.path.lexists(f"{self._root}/{path}"))

    def __iter__(self) -> Iterator[str]:
        return iter(self._paths)

    def __len__(self) -> int:
        return len(self._paths)

    def __contains__(self, path: object) -> bool:
        return path in self._paths

    def __getitem__(self, path: str) -> str:
        if path not in self:
            raise KeyError(path)
        file = Path(os.path.realpath(self._root / path))
        if not file.is_relative_to(self._root):
            raise Unreadable("it is a link that leaves the repository")
        try:
            status = file.stat()
            if not stat.S_ISREG(status.st_mode):
                raise Unreadable("it is not a regular file")
            if status.st_size > MOST_BYTES:
                raise Unreadable(f"it is larger than {MOST_BYTES // 2**20} MiB")
            text = decode(file.read_bytes())
        except OSError as error:
            raise Unreadable(error.strerror) from None
        if "\0" in text:
            raise Unreadable("it is not text")
        return text
