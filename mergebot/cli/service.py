"""What the long-running commands share."""

import logging
import signal
import sys


def begin() -> None:
    """Log to standard error, and have SIGTERM unwind the stack, so that passes that have begun are finished."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level=logging.WARNING)
    logging.getLogger("mergebot").setLevel(logging.INFO)
    signal.signal(signal.SIGTERM, _leave)


def _leave(*_: object) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a second one would cut the first one's work short
    sys.exit(0)
