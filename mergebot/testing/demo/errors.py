"""The two ways in which a demo ends badly."""

from pathlib import Path


class DemoFailed(Exception):
    """Something did not happen as the story tells it."""


class UnusablePort(Exception):
    """The dashboard cannot have the port that was asked for."""


class UnusableProject(Exception):
    """The repository given cannot be replayed."""


def require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise DemoFailed(otherwise)


def tail(log: Path, lines: int = 25) -> str:
    return "\n".join(log.read_text(errors="replace").splitlines()[-lines:])
