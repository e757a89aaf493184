"""The machine that the bot runs on: how it reaches GitHub, what befalls its mirror, and what its clock shows."""

import random
import shutil
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from unittest.mock import patch

from mergebot.git import Mirror, Remote
from mergebot.planning.model import Conflict
from mergebot.testing.chaos.direct_api import DirectClient
from mergebot.testing.chaos.direct_git import DirectMirror
from mergebot.testing.chaos.stage import Feature, Stage

_VICTIMS = ("mirror", "generation", "config", "object", "object")
_HARMS: list[Callable[[bytes], bytes | None]] = [
    lambda _: None,
    lambda _: b"",
    lambda stored: stored[: len(stored) // 2],
    lambda stored: zlib.compress(zlib.decompress(stored)[:-2] + b"?\n"),
]
_JUMPS = [sign * 60.0 * minutes for minutes in (10, 60, 24 * 60, 365 * 24 * 60) for sign in (1, -1)]
_WRONG_FOR = (15.0, 90.0, 400.0)


class Machine:
    def __init__(self, stage: Stage, dice: random.Random) -> None:
        self._stage, self._dice = stage, dice
        self._mirrors = Path(stage.sandbox.env["MERGEBOT_DATA_DIR"], "mirrors")
        self._damaged: bytes | None = None  # the generation of the mirror in which an object is
        self._merges: dict[tuple[str, ...], str | Conflict] = {}
        self._clock_error = 0.0

    def clock(self) -> float:
        return self._stage.timeline.now + self._clock_error

    @contextmanager
    def without_sockets(self) -> Iterator[None]:
        with (
            patch("mergebot.github.app.client", partial(DirectClient, self._stage.sandbox)),
            patch("mergebot.engine.bot.Mirror", self._mirror),
        ):
            yield

    def _mirror(self, git_dir: Path, remote: Remote) -> Mirror:
        """Only git can show what git makes of a damaged object."""
        with suppress(FileNotFoundError):
            if self._damaged and self._damaged == (git_dir / "generation").read_bytes():
                return Mirror(git_dir, remote)
        return DirectMirror(self._stage, self._merges, git_dir, remote)

    def damage_the_mirror(self) -> None:
        """Between two passes. Of all objects, the config does the most harm if it is taken for absent."""
        dice, marker = self._dice, next(self._mirrors.glob("*.git/generation"), None)
        if marker is None:
            return
        self._stage.had.add(Feature.DAMAGE)
        files = sorted(marker.parent.glob("objects/??/*"))
        if (victim := dice.choice(_VICTIMS)) == "mirror" or not files:
            shutil.rmtree(marker.parent)
        elif victim == "generation":
            marker.write_bytes(b"\xff\0" + dice.randbytes(4))
        else:
            configs = [file for file in files if b"packages: " in zlib.decompress(file.read_bytes())]
            file = dice.choice(configs if configs and victim == "config" else files)
            left = dice.choice(_HARMS)(file.read_bytes())
            file.unlink()
            if left is not None:
                file.write_bytes(left)
            self._damaged = marker.read_bytes()

    def upset_the_clock(self) -> None:
        """It goes far ahead or behind, and is put right after a while."""
        dice, later = self._dice, self._stage.timeline.after
        self._stage.had.add(Feature.CLOCK)
        self._set_clock(dice.choice(_JUMPS))
        later(lasts := dice.choice(_WRONG_FOR), partial(self._set_clock, 0.0))
        later(lasts + 90, lambda: None)  # the bot may wait a minute to see if the jump stands

    def _set_clock(self, error: float) -> None:
        self._clock_error = error
        self._stage.sandbox.skew_app_clock(error)
