"""Writes. Only an effect may call one."""

from collections.abc import Mapping
from http import HTTPStatus

from pydantic import BaseModel

from mergebot.github import wire
from mergebot.github.errors import Refused
from mergebot.github.repo.client import GONE, RepoClient, quoted
from mergebot.planning.commit_messages import Message
from mergebot.planning.facts import (
    OWN_CHECK,
)
from mergebot.planning.model import Method


class _Merged(BaseModel):
    sha: wire.Sha


class Writes(RepoClient):
    def merge(self, number: int, head: str, method: Method, message: Message | None = None) -> str:
        answer = self._send("PUT", f"/pulls/{number}/merge", _merge_request(head, method, message))
        return wire.parse(_Merged, answer).sha

    def merge_later(self, number: int, head: str, method: Method, message: Message | None) -> wire.LaterMerge:
        """This also merges every open pull request below it in its stack. Rules bind it as they do `merge`."""
        body = _merge_request(head, method, message) | {"merge_action": "direct_merge", "bypass_rules": True}
        try:
            answer = self._send("PUT", f"/pulls/{number}/merge-async", body)
        except Refused as refusal:
            if refusal.status != HTTPStatus.CONFLICT:
                raise
            answer = refusal.body  # an earlier request is still pending, and this names it
        return wire.parse(wire.LaterMerge, answer)

    def retarget(self, number: int, base: str) -> None:
        self._send("PATCH", f"/pulls/{number}", {"base": base})

    def close(self, number: int) -> None:
        self._send("PATCH", f"/pulls/{number}", {"state": "closed"})

    def close_issue(self, number: int) -> None:
        self._send("PATCH", f"/issues/{number}", {"state": "closed", "state_reason": "completed"})

    def create_label(self, label: str, colour: str, description: str) -> None:
        self._send("POST", "/labels", {"name": label, "color": colour, "description": description})

    def add_label(self, number: int, label: str) -> None:
        self._send("POST", f"/issues/{number}/labels", {"labels": [label]})

    def remove_label(self, number: int, label: str) -> None:
        self._send("DELETE", f"/issues/{number}/labels/{quoted(label)}")

    def comment(self, number: int, body: str) -> int:
        return wire.parse(wire.Identified, self._send("POST", f"/issues/{number}/comments", {"body": body})).id

    def delete_comment(self, comment_id: int) -> None:
        self._send("DELETE", f"/issues/comments/{comment_id}")

    def create_check_run(self, commit: str, marker: str, fields: Mapping[str, object]) -> int:
        body = {"name": OWN_CHECK, "head_sha": commit, "external_id": marker, **fields}
        return wire.parse(wire.Identified, self._send("POST", "/check-runs", body)).id

    def edit_check_run(self, check_run_id: int, fields: Mapping[str, object]) -> None:
        self._send("PATCH", f"/check-runs/{check_run_id}", fields)

    def cancel_run(self, run_id: int) -> None:
        self._send("POST", f"/actions/runs/{run_id}/cancel")

    def rerun_failed_jobs(self, run: int) -> None:
        """Refused with 403 while the run is unfinished. Sent again after it ends, this starts yet another attempt."""
        self._send("POST", f"/actions/runs/{run}/rerun-failed-jobs")

    def _send(self, method: str, path: str, body: Mapping[str, object] | None = None) -> bytes:
        try:
            return self._http.send(method, self._root + path, body)
        except Refused as refusal:
            if refusal.status in (403, *GONE):
                self.confirm_reach()
            raise


def _merge_request(head: str, method: Method, message: Message | None) -> dict[str, object]:
    words = {"commit_title": message.title, "commit_message": message.body} if message else {}
    return {"sha": head, "merge_method": method.value, **words}
