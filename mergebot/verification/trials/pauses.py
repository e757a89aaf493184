"""Having Linux stop a run at each write in some folders.

Polling alone would miss a state that lasts a millisecond, such as the one between two commits. With `F_NOTIFY`, the
kernel sends SIGSTOP during the write itself, so the run stands still in that state while it is looked at or killed.
Other systems have only the polling.
"""

import fcntl
import os
import signal
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

POSSIBLE = sys.platform == "linux"
# It waits to be continued, so that the folders are watched before it writes.
STOPPED_AT_FIRST = ("/bin/sh", "-c", 'kill -STOP $$; exec "$@"', "sh")
_MOST_PAUSES = 5000
_UNNOTICED_SECONDS = 1.0


class Pauses:
    def __init__(self, leader: int, folders: Sequence[Path]) -> None:
        """`leader` is a child that leads a process group. A folder is watched from when it exists."""
        self._leader, self._awaited, self._watched = leader, list(folders), list[int]()
        self._count, self._resumed = 0, time.monotonic()

    def holds_it(self) -> bool:
        """A shell that is starting a program cannot stop, so now and then a pause is taken for granted."""
        overdue = time.monotonic() - self._resumed > _UNNOTICED_SECONDS
        with suppress(ChildProcessError):
            return overdue or os.waitid(os.P_PID, self._leader, os.WSTOPPED | os.WNOHANG) is not None
        return False

    def resume(self) -> None:
        self._count += 1
        if self._count > _MOST_PAUSES:
            self.close()
        self._awaited = [folder for folder in self._awaited if not self._watch(folder)]
        with suppress(ProcessLookupError):
            os.killpg(self._leader, signal.SIGCONT)
        self._resumed = time.monotonic()

    def close(self) -> None:
        self._awaited = []
        while self._watched:
            os.close(self._watched.pop())

    def _watch(self, folder: Path) -> bool:
        try:
            self._watched.append(descriptor := os.open(folder, os.O_RDONLY | os.O_DIRECTORY))
        except OSError:
            return False
        writes = fcntl.DN_MODIFY | fcntl.DN_CREATE | fcntl.DN_DELETE | fcntl.DN_RENAME
        with suppress(OSError):  # a kernel may be built without it
            fcntl.fcntl(descriptor, fcntl.F_SETOWN, -self._leader)
            fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGSTOP)
            fcntl.fcntl(descriptor, fcntl.F_NOTIFY, writes | fcntl.DN_MULTISHOT)
        return True
