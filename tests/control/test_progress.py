"""The progress of long commands."""

import os
import pty
import sys
from contextlib import suppress

import pytest

from mergebot.cli.progress import showing_progress

ERASE_THE_LINE, SHOW_THE_CURSOR = "\x1b[2K", "\x1b[?25h"


@pytest.fixture(autouse=True)
def _ordinary_terminal(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    for name in ("TTY_COMPATIBLE", "TTY_INTERACTIVE", "COLUMNS"):
        monkeypatch.delenv(name, raising=False)


def work():
    with showing_progress("Reading commits") as progress:
        progress(3, 40)
        print("a result")


def on_a_terminal(monkeypatch):
    screen, terminal = pty.openpty()
    with os.fdopen(terminal, "w") as stream, monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", stream)
        work()
    shown = b""
    with os.fdopen(screen, "rb", 0) as reading, suppress(OSError):  # Linux ends a terminal's output with an error
        while chunk := reading.read(4096):
            shown += chunk
    return shown.decode()


def test_a_terminal_shows_progress_and_is_left_clean(monkeypatch, capsys):
    shown = on_a_terminal(monkeypatch)

    assert "Reading commits" in shown
    assert "3 of 40" in shown
    assert SHOW_THE_CURSOR in shown
    assert shown.endswith(ERASE_THE_LINE)
    assert capsys.readouterr().out == "a result\n"


def test_a_terminal_that_cannot_erase_gets_nothing(monkeypatch):
    monkeypatch.setenv("TERM", "dumb")

    assert on_a_terminal(monkeypatch) == ""


def test_a_pipe_gets_nothing_even_where_colour_is_forced(monkeypatch, capsys):
    monkeypatch.setenv("FORCE_COLOR", "1")

    work()

    assert capsys.readouterr() == ("a result\n", "")
