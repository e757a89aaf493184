"""How commands fail: one clear message, and exit status 2."""

from collections.abc import Iterator
from contextlib import contextmanager

import click


class BadInput(click.ClickException):
    exit_code = 2


@contextmanager
def reported(*kinds: type[Exception]) -> Iterator[None]:
    try:
        yield
    except kinds as error:
        raise BadInput(str(error)) from None
