"""The sweep: learning an installation's repositories, and having their queues read everything again.

Every push and every new issue changes GitHub's list of repositories, so while people work, each sweep would pay for
it again. But then webhooks are arriving, and would tell of a change that matters. So the list is read less often.
"""

import shutil
from pathlib import Path

from mergebot.github import App
from mergebot.store import Database, repositories

_QUIET_AFTER = 2 * 60.0
_LIST_AT_LEAST_EVERY = 10 * 60.0
_UNHEARD_AFTER = 60.0  # clocks differ, and a push of certificates sends no webhook
KEPT_FOR = 60 * 60.0  # a mirror, so that a transfer or a short suspension costs no fresh clone


def sweep(database: Database, app: App, installation: int, now: float) -> None:
    unheard: set[int] = set()  # pushed to since the last webhook, so webhooks are not arriving
    if _listing_is_due(database, installation, now):
        listed = app.repositories(installation)
        heard = repositories.store_listing(database, installation, listed, now)
        unheard = {one.id for one in listed if one.pushed_at > heard + _UNHEARD_AFTER}
    repositories.hint_everything(database, installation, unheard)


def _listing_is_due(database: Database, installation: int, now: float) -> bool:
    heard, altered, listed = repositories.last_heard_altered_and_listed(database, installation)
    rests_until = min(heard + _QUIET_AFTER, listed + _LIST_AT_LEAST_EVERY)
    return altered >= listed or now >= rests_until or not repositories.served(database, installation)


def path_of(data_dir: Path, repository: int) -> Path:
    return data_dir.resolve() / "mirrors" / f"{repository}.git"


def remove_unserved(database: Database, data_dir: Path, now: float) -> None:
    """Their mirrors. Each worker has its own disk, and sees to it when the sweep is its turn."""
    for repository in repositories.absent_since(database, now - KEPT_FOR):
        mirror = path_of(data_dir, repository)
        (mirror / "generation").unlink(missing_ok=True)  # first, so that half a mirror is never taken for a whole one
        shutil.rmtree(mirror, ignore_errors=True)
