"""Work that belongs to no queue: asking again for webhooks that never arrived, noticing another bot, and pruning.

Asking for a redelivery is no effect in the sense of rule 3. It changes nothing on GitHub, and the inbox stores a
GUID once however often it comes.
"""

import logging
import math
from collections.abc import Sequence
from http import HTTPStatus
from itertools import islice, takewhile

from pydantic import BaseModel

from mergebot.github import App, GitHubError, Refused
from mergebot.github.app import DeliveryAttempt
from mergebot.github.errors import for_the_log
from mergebot.store import Database, chores, deliveries, retention

log = logging.getLogger(__name__)

PRUNE_EVERY = 60 * 60.0
REDELIVER_EVERY = 60.0
"""Time between comparisons of GitHub's list of webhooks with the bot's own. A lost one waits for the next."""
ON_ITS_WAY = 5 * 60.0
"""Time for which a webhook may be missing. The bot then asks for it again. It waits as long before it asks a second
time, and four times as long before the third."""
REST = 60 * 60.0
"""Time between those comparisons, if the App has had no webhooks. Until the next, only the sweep finds anything."""
MOST_LISTED = 5_000
"""Newest webhooks that are compared. The sweep has to make up for older ones that were lost."""
MOST_ASKS_A_TURN = 50
"""Lost webhooks that the bot asks for after one comparison. The rest wait for the next."""
MOST_ASKS_EACH = 3
"""Requests to deliver one webhook again. Then it is given up."""

_REDELIVERY = "redelivery"
_RELAYED_WITHIN = 30.0  # a relay in front of the bot may answer first, and deliver afterwards


class _Missing(BaseModel):
    attempt: int
    asks: int = 0
    not_before: float = 0.0


class _Progress(BaseModel):
    """How far GitHub's list has been compared with the inbox. It is stored as the chore's cursor."""

    listed_until: float
    resting_until: float = 0.0
    missing: dict[str, _Missing] = {}  # by GUID, oldest first


def keep_house(database: Database, app: App, now: float, *, running_since: float = math.inf) -> None:
    """Do whichever chores are due. Every worker may call this as often as it likes."""
    if chores.claim(database, _REDELIVERY, every=REDELIVER_EVERY, now=now):
        try:
            _redeliver(database, app, now, running_since)
        except GitHubError as error:
            log.warning("missed webhooks were not fetched again: %s", for_the_log(error))
    if chores.claim(database, "pruning", every=PRUNE_EVERY, now=now):
        retention.prune(database, now)


def _redeliver(database: Database, app: App, now: float, running_since: float) -> None:
    cursor = chores.cursor_of(database, _REDELIVERY)
    progress = _Progress.model_validate_json(cursor) if cursor else None
    # A new database has no use for what happened before it, and none for how far a clock got while it was ahead.
    if progress is None or max(progress.listed_until, progress.resting_until - REST) > now:
        _save(database, _Progress(listed_until=int(now)))  # GitHub's times are whole seconds
        return
    if now < progress.resting_until:
        return
    recent = _attempts_since(app, progress.listed_until)
    _look_for_another_bot(database, recent, now, running_since)
    listed = progress.missing | _list_further(recent, progress, now)
    stored = deliveries.stored_among(database, listed)
    missing = [(guid, one) for guid, one in listed.items() if guid not in stored and one.asks < MOST_ASKS_EACH]
    progress.missing = dict(missing[-MOST_LISTED:])
    _save(database, progress)
    for guid, one in [item for item in progress.missing.items() if item[1].not_before <= now][:MOST_ASKS_A_TURN]:
        one.not_before, one.asks = now + ON_ITS_WAY * 4**one.asks, one.asks + 1
        _save(database, progress)  # first, so that a crash cannot lift the bound
        try:
            app.redeliver(one.attempt)
        except Refused as refusal:  # it has aged out of GitHub's window, which says nothing of the next
            log.warning("delivery %s cannot be fetched again: %s", guid, refusal, extra={"delivery": guid})


def _attempts_since(app: App, since: float) -> list[DeliveryAttempt]:
    """Newest first. The newest of all is among them, however old it is."""
    attempts = app.delivery_attempts()
    try:
        newest = list(islice(attempts, 1))
    except Refused as refusal:
        if refusal.status != HTTPStatus.NOT_FOUND:
            raise
        return []
    return [*newest, *takewhile(lambda one: one.delivered_at >= since, islice(attempts, MOST_LISTED - 1))]


def _look_for_another_bot(
    database: Database, recent: Sequence[DeliveryAttempt], now: float, running_since: float
) -> None:
    """A bot that lacks webhooks would land past the other's pauses, and two can merge at the same moment. So it stops.

    A 202 says that a delivery is stored. Earlier ones may have been lost with the database that a backup replaced.
    """
    accepted = [one for one in recent if one.status_code == HTTPStatus.ACCEPTED and one.delivered_at > running_since]
    stored = deliveries.stored_among(database, [one.guid for one in accepted])
    elsewhere = [one.delivered_at for one in accepted if one.guid not in stored]
    if elsewhere and min(elsewhere) < now - _RELAYED_WITHIN:
        log.error(
            "another mergebot, with another database, is getting this App's webhooks, so this one runs no queue. "
            "Stop one of the two, and restart this one if it is to stay"
        )
        with database.begin() as connection:
            chores.mark(connection, chores.ANOTHER_BOT, now)
    elif not elsewhere and chores.sees_another_bot(database):
        log.info("no other mergebot is getting this App's webhooks any more, so the queues run again")
        with database.begin() as connection:
            chores.mark(connection, chores.ANOTHER_BOT, 0)


def _list_further(recent: Sequence[DeliveryAttempt], progress: _Progress, now: float) -> dict[str, _Missing]:
    """The first attempts that have had time to arrive since the last look, oldest first. Moves `progress` on."""
    if not recent:
        progress.resting_until = now + REST
        return {}
    since, until = progress.listed_until, now - ON_ITS_WAY
    progress.listed_until = max(since, until)
    settled = (one for one in reversed(recent) if since <= one.delivered_at < until and not one.redelivery)
    return {one.guid: _Missing(attempt=one.id) for one in settled}


def _save(database: Database, progress: _Progress) -> None:
    chores.set_cursor(database, _REDELIVERY, progress.model_dump_json(exclude_defaults=True))
