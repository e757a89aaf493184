"""The judge's rules for dependants, tries and linked issues. They read the ledger, and what people meant."""

import re
from collections.abc import Iterator, Mapping, Sequence

from mergebot.testing.chaos.mischief import BOT
from mergebot.testing.chaos.people import People, Pull
from mergebot.testing.chaos.stage import PACKAGES
from mergebot.testing.sandbox import Write

ANSWER = "<!-- mergebot:answer/"

Place = tuple[int, int]
"""Of a landing: its write's place in the ledger, and its own among the changes that this write landed."""


class Ties:
    def __init__(self, ledger: Sequence[Write], people: People, landed: Mapping[int, Place]) -> None:
        self._ledger, self._people, self._pulls, self._landed = ledger, people, people.pulls, landed

    def violations(self) -> Iterator[str]:
        for pull in self._pulls.values():
            yield from (*self._disorder(pull), *self._silent_wait(pull), *self._bad_try(pull))
            if pull.fixes and pull.number in self._landed and not self._writes("close", pull.fixes):
                yield f"#{pull.number} landed, but its issue #{pull.fixes} was never closed"

    def permits(self, place: int) -> bool:
        """Whether this write moves a landed parent's child to the trunk, or closes a landed change's issue."""
        write, pulls = self._ledger[place], self._pulls.values()
        number = write.detail.get("number")
        if write.kind == "edit" and write.detail.get("base") == "main":
            return any(one.number == number and self._landed_before(one.parent, place) for one in pulls)
        return write.kind == "close" and any(
            one.fixes == number and self._landed_before(one.number, place) for one in pulls
        )

    def was_orphaned(self, pull: Pull) -> bool:
        """A pull request beneath it in its stack was closed unlanded, and the bot told it which."""
        said = [write.detail["body"] for write in self._writes("comment", pull.number) if write.actor == BOT]
        beneath = pull.parent
        while beneath is not None:
            told = any(_names(text, beneath) and "closed without landing" in text for text in said)
            unlanded = self._ledger[: self._landed[beneath][0] if beneath in self._landed else None]
            if told and any(write.kind == "close" and write.detail["number"] == beneath for write in unlanded):
                return True
            beneath = self._pulls[beneath].parent
        return False

    def was_left_behind(self, pull: Pull) -> bool:
        """GitHub refused to merge it without a rebase, and the bot passed that on."""
        said = [write.detail["body"] for write in self._writes("comment", pull.number) if write.actor == BOT]
        return pull.native and any("needs to be rebased" in text and "Rebase stack" in text for text in said)

    def was_moved_unseen(self, pull: Pull) -> bool:
        """GitHub restacked it before the bot had shown any sign of reading its label, and the bot then said so."""
        if not (pull.native and pull.labelled):
            return False
        heads, since = {head for head, _, _ in pull.labelled}, pull.labelled[-1][1]
        for write in [write for write in self._ledger if write.actor == BOT and write.at >= since]:
            if write.kind == "check_run" and write.detail["sha"] in heads:
                return False
            if write in self._writes("edit", pull.number) or write.detail.get("ref") == f"refs/heads/{pull.branch}":
                return any(said.actor == BOT and said.at >= write.at for said in self._writes("comment", pull.number))
        return False

    def _landed_before(self, number: int | None, place: int) -> bool:
        """One request can close an issue and move the base, and the ledger has those in either order."""
        if number is None or number not in self._landed:
            return False
        landing = self._landed[number][0]
        return landing < place or self._ledger[landing].cause == self._ledger[place].cause

    def _writes(self, kind: str, number: int) -> list[Write]:
        return [write for write in self._ledger if write.kind == kind and write.detail["number"] == number]

    def _disorder(self, pull: Pull) -> Iterator[str]:
        for other in pull.after if pull.number in self._landed else ():
            if other not in self._landed or self._landed[other] > self._landed[pull.number]:
                yield f"#{pull.number} landed before #{other}, which it waits for"
        for merge in self._writes("merge", pull.number):
            if merge.detail["base"] != "main":
                yield f"#{pull.number} was merged into {merge.detail['base']}"

    def _silent_wait(self, pull: Pull) -> Iterator[str]:
        """When its author gave up, its check run must have been open, and have named one that never landed."""
        if pull.given_up is None:
            return
        shown = [
            write.detail
            for write in self._ledger[: pull.given_up]
            if write.kind in ("check_run", "check_run_edit")
            and (write.detail["sha"], write.detail["name"]) == (pull.head, "mergebot")
        ]
        latest = {run["id"]: run for run in shown}.values()
        said = " ".join(run["summary"] for run in latest if run["status"] != "completed")
        awaited = [other for other in pull.after if not self._people.has_landed(self._pulls[other])]
        if not any(_names(said, other) for other in awaited):
            yield f"#{pull.number} waited without saying for what"

    def _bad_try(self, pull: Pull) -> Iterator[str]:
        """Copies of one comment are judged with all other comments, and a landing without a label with all landings."""
        comments = [write.detail["body"] for write in self._writes("comment", pull.number) if write.actor == BOT]
        reports = {text for text in comments if ANSWER in text}
        # No sweep finds a comment whose webhook was lost, and a try ends in silence with its pull request.
        ended = pull.number in self._landed or self._writes("close", pull.number)
        owed = pull.tried in self._people.heard and not ended
        if not owed <= len(reports) <= (pull.tried is not None):
            yield f"the try of #{pull.number} was reported {len(reports)} times"
        for head in re.findall(r"The try passed\W+for commit (\w+)", " ".join(reports)):
            if any(self._people.origin.find(f"{head}:{package}/BROKEN") for package in PACKAGES):
                yield f"the try of #{pull.number} is said to have passed, though it is broken"


def _names(text: str, number: int) -> bool:
    return bool(re.search(rf"#{number}\b", text))
