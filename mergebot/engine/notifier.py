"""Sending notifications to `MERGEBOT_NOTIFY_URL`, oldest first, on a thread that no pass waits for.

A receiver cannot be asked what it got. So a notification is sent again only if it certainly did not arrive, and is
otherwise reported as uncertain. The address is a secret, so of an error only the kind is kept.

- After a 2xx answer, it is done.
- If the receiver cannot be reached or answers 429, it is sent again, after pauses that grow.
- After a 3xx or another 4xx it is refused, and the log says so. Redirects are not followed.
- After a 5xx, a hang-up, silence or a crash of the bot it may have arrived, so it is uncertain and is not sent again.
  `mergebot resolve KEY --not-done` sends it again.
"""

import hmac
import json
import logging
from collections.abc import Callable
from http import HTTPStatus

import httpx

from mergebot.engine.effects import Notify
from mergebot.engine.effects.protocol import WATCH_SECONDS, Answer
from mergebot.github.http import unlogged
from mergebot.planning.notices import text_of
from mergebot.planning.text import timestamp
from mergebot.settings import Settings
from mergebot.store import Database, notifications
from mergebot.store.tables import EffectRow, EffectState

log = logging.getLogger(__name__)

TIMEOUT = 10.0
"""Time that a notification's receiver has to answer. The notification is then uncertain, and is not sent again."""
_ABANDONED_AFTER = 60.0  # a sender that has recorded no answer by then has died
_LONGEST_WAIT = 5 * 60.0
"""Time between tries of a notification that did not arrive. The pauses grow up to this, and no further."""
_NEVER_LEFT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError)


class Notifier:
    def __init__(self, settings: Settings, database: Database, clock: Callable[[], float]) -> None:
        self._settings, self._database, self._clock = settings, database, clock

    def next_due(self) -> tuple[EffectRow, str, str] | None:
        """With its repository and base. One that has to be sent again holds back those behind it."""
        self._give_up_waiting()
        found = notifications.oldest_unsent(self._database)
        if found is None:
            return None
        record = found[0]
        too_soon = record.sends and self._clock() < record.sent_at + min(2 ** min(record.sends, 10), _LONGEST_WAIT)
        return None if too_soon else found

    def send_next(self) -> bool:
        """Returns whether another may be due."""
        found = self.next_due()
        if found is None or self._settings.notify_url is None:
            return False
        record, repository, base = found
        effect = Notify.model_validate(record.intent)
        body = self._body(effect, repository, base)
        if self._move(record, Answer(EffectState.SENT)):
            answer = self._post(self._settings.notify_url.get_secret_value(), body)
            if answer.state == EffectState.INTENDED and self._clock() > effect.at + WATCH_SECONDS:
                answer = Answer(EffectState.REFUSED, f"given up: {answer.detail}")
            self._move(record, answer)
        return True

    def _give_up_waiting(self) -> None:
        now = self._clock()
        for record in notifications.in_state(self._database, EffectState.SENT, sent_before=now - _ABANDONED_AFTER):
            self._move(record, Answer(EffectState.UNKNOWN, "the answer was never recorded"))
        for record in notifications.in_state(self._database, EffectState.UNKNOWN, sent_before=now - WATCH_SECONDS):
            self._move(record, Answer(EffectState.REFUSED, "given up: it may or may not have arrived"))

    def _body(self, effect: Notify, repository: str, base: str) -> bytes:
        notice = effect.notice
        url = f"{self._settings.github_url}/{repository}" + (f"/pull/{notice.number}" if notice.number else "")
        body = {
            "id": effect.key,  # its key in the transcript
            "at": timestamp(effect.at),  # when it was recorded, such as `2026-12-01T09:30:00Z`
            "event": notice.event,  # one of the events above
            "repository": repository,  # its full name, such as `acme/shop`
            "base": base,  # the queue's branch
            "pull_request": notice.number,  # its number, or null if the event is about a whole queue
            "url": url,  # the address of the pull request, or of the repository
            "text": text_of(notice, repository, base, url),  # what happened, in plain text
            "mrkdwn": False,  # always false, for Slack
            "unfurl_links": False,  # always false, for Slack
            "unfurl_media": False,  # always false, for Slack
        }
        return json.dumps(body).encode()

    def _post(self, url: str, body: bytes) -> Answer:
        secret = (self._settings.notify_secret or self._settings.webhook_secret).get_secret_value()
        signature = hmac.new(secret.encode(), body, "sha256").hexdigest()
        headers = {"Content-Type": "application/json", "X-Mergebot-Signature-256": f"sha256={signature}"}
        try:
            with unlogged(), httpx.stream("POST", url, content=body, headers=headers, timeout=TIMEOUT) as response:
                status = response.status_code  # its body is never read: it may be endless, or quote the address
        except (*_NEVER_LEFT, httpx.InvalidURL, UnicodeError) as error:
            return Answer(EffectState.INTENDED, f"not sent: {type(error).__name__}")
        except httpx.HTTPError as error:
            return Answer(EffectState.UNKNOWN, f"no answer: {type(error).__name__}")
        if status == HTTPStatus.TOO_MANY_REQUESTS:
            return Answer(EffectState.INTENDED, f"the receiver answered {status}")
        state = {2: EffectState.DONE, 5: EffectState.UNKNOWN}.get(status // 100, EffectState.REFUSED)
        return Answer(state, f"the receiver answered {status}")

    def _move(self, record: EffectRow, answer: Answer) -> bool:
        what = Notify.model_validate(record.intent).describe()
        moved = notifications.move(self._database, record, answer.state, answer.detail, what, self._clock())
        if moved and answer.state not in (EffectState.SENT, EffectState.DONE):
            log.warning("queue %d %s: %s (%s)", record.queue, answer.state, what, answer.detail)
        return moved
