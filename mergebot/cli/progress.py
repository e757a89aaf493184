"""One line that shows a long command at work. Only a terminal gets it, and it is gone before the result is printed."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def showing_progress(title: str) -> Iterator[Callable[[int, int], None]]:
    """Gives a function that takes how much is done, and of how much. Until that is called, the bar only pulses."""
    if not sys.stderr.isatty():  # rich's own test can be overruled by FORCE_COLOR, which CI often sets
        yield lambda done, total: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, SpinnerColumn, TaskProgressColumn, TimeElapsedColumn

    console = Console(stderr=True)
    count = TaskProgressColumn("{task.completed} of {task.total}")
    columns = (SpinnerColumn("line"), title, BarColumn(), count, TimeElapsedColumn())
    plain = not console.is_interactive
    with Progress(*columns, console=console, transient=True, redirect_stdout=False, disable=plain) as display:
        task = display.add_task(title, total=None)
        yield lambda done, total: display.update(task, completed=done, total=total)
