"""The sweep: learning an installation's repositories, and having those queues that need it read everything again.

Every push and every new issue changes GitHub's list of repositories, so while people work, each sweep would pay for
it again. But then webhooks are arriving, and would tell of a change that matters. So the list is read less often.
"""

import logging
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

from mergebot.config import Config
from mergebot.github import App, OutOfQueries, Refused, Unavailable
from mergebot.planning import pacing, sweeping
from mergebot.planning.sweeping import Glance, Queue
from mergebot.store import Database, chores, repositories

log = logging.getLogger(__name__)

_QUIET_AFTER = 2 * 60.0
_LIST_AT_LEAST_EVERY = 10 * 60.0
"""Time between readings of an installation's list of repositories. By then a new one is noticed, even with no
webhook."""
_A_PAGE, _SECONDS_A_PAGE = 100, 30.0  # so a long list is read less often too
_UNHEARD_AFTER = 60.0  # clocks differ, and a push of certificates sends no webhook
KEPT_FOR = 60 * 60.0
"""Time for which the mirror of a repository that the bot can no longer work on is kept. Then it is deleted."""


def sweep(database: Database, app: App, installation: int, now: float) -> None:
    heard, altered, listed_at = repositories.last_heard_altered_and_listed(database, installation)
    size = len(repositories.served(database, installation))
    rests = now < heard + _QUIET_AFTER or 0 <= now - listed_at < size // _A_PAGE * _SECONDS_A_PAGE
    pushed_at: dict[str, float] = {}
    if altered >= listed_at or not size or not rests or now >= listed_at + _LIST_AT_LEAST_EVERY:
        listed = app.repositories(installation)
        heard = repositories.store_listing(database, installation, listed, now)
        pushed_at = {one.full_name: one.pushed_at for one in listed}
    queues = repositories.to_be_swept(database, installation)
    if not sweeping.all_fit(queues):
        queues = _by_need(database, app, installation, queues)
    # If one was pushed to since the last webhook, webhooks are not arriving. With no list, a long silence has to do.
    unlisted = now - _LIST_AT_LEAST_EVERY
    unheard = {queue.id for queue in queues if pushed_at.get(queue.full_name, unlisted) > heard + _UNHEARD_AFTER}
    repositories.hint_everything(database, [queue.id for queue in queues], unheard)


def _by_need(database: Database, app: App, installation: int, queues: Sequence[Queue]) -> list[Queue]:
    def next_in_turn(choose: Callable[..., list[Queue]], among: Sequence[Queue], name: str) -> list[Queue]:
        chosen = choose(among, after=int(chores.cursor_of(database, name) or 0))
        if chosen:
            chores.set_cursor(database, name, str(chosen[-1].id))
        return chosen

    idle, busy = [one for one in queues if one.idle], [one for one in queues if not one.idle]
    glances = _glance(app, installation, next_in_turn(sweeping.to_glance_at, idle, f"glances at {installation}"))
    woken = sweeping.to_wake(idle, glances, quota_left=app.quota_left(installation))
    return [*next_in_turn(sweeping.to_read, busy, f"busy queues of {installation}"), *woken]


def _glance(app: App, installation: int, queues: Sequence[Queue]) -> dict[int, Glance]:
    """Those that GitHub does not answer for wait for their next turn. The last queries are left to landings."""
    glances: dict[int, Glance] = {}
    for start in range(0, len(queues), sweeping.GLANCES_A_QUERY):
        if app.quota_left(installation, "graphql") < pacing.RESERVE:
            break
        try:
            glances |= app.glance(installation, queues[start : start + sweeping.GLANCES_A_QUERY], Config().labels)
        except (OutOfQueries, Refused, Unavailable) as error:
            log.warning("installation %d: some idle queues were not looked at: %s", installation, error)
    return glances


def path_of(data_dir: Path, repository: int) -> Path:
    return data_dir.resolve() / "mirrors" / f"{repository}.git"


def remove_unserved(database: Database, data_dir: Path, now: float) -> None:
    """Their mirrors. Each worker has its own disk, and sees to it when a sweep is due."""
    for repository in repositories.absent_since(database, now - KEPT_FOR):
        mirror = path_of(data_dir, repository)
        (mirror / "generation").unlink(missing_ok=True)  # first, so that half a mirror is never taken for a whole one
        shutil.rmtree(mirror, ignore_errors=True)
