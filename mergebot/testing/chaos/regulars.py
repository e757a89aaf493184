"""People who know more than the label: they stack changes, name dependencies, ask for tries and link issues."""

from mergebot.testing.chaos.people import People, Pull


def are_regulars(seed: int) -> bool:
    """A quarter of all episodes: seeds 4 to 7, 20 to 23, and so on."""
    return seed // 4 % 4 == 1


class Regulars(People):
    def _open(self, branch: str, files: dict[str, str], *, broken: bool) -> Pull:
        dice, earlier = self._dice, list(self.pulls.values())
        parent = dice.choice(earlier) if earlier and dice.random() < 0.55 else None
        named = [dice.choice(earlier).number] if earlier and dice.random() < 0.35 else []
        fixes = self._report_a_bug() if dice.random() < 0.5 else None
        lines = [f"Depends-On: #{number}" for number in named]
        lines += [f"Fixes #{fixes}, but not #{self._report_a_bug()}."] if fixes else []
        head = self._push(branch, parent.head if parent else self._tip(), files)
        fields = {"title": branch, "head": branch, "base": parent.branch if parent else "main"}
        number = self.call("POST", "/pulls", fields | {"body": "\n\n".join(lines)})["number"]
        after = (*named, parent.number) if parent else tuple(named)
        return Pull(number, branch, head, broken, parent=parent.number if parent else None, after=after, fixes=fixes)

    def _plan(self, pull: Pull) -> None:
        """Some try a change while it is queued, some label it after its try, and some never do."""
        dice, later, label = self._dice, self._timeline.after, super()._plan
        if dice.random() >= 0.35:
            label(pull)
            return
        later(dice.uniform(1, 40), lambda: self._try(pull))
        if dice.random() < 0.7:
            later(dice.choice([0, dice.uniform(60, 200)]), lambda: label(pull))

    def _report_a_bug(self) -> int:
        self.issues.append(self.call("POST", "/issues", {"title": "A bug"})["number"])
        return self.issues[-1]

    def _try(self, pull: Pull) -> None:
        pull.tried = self.call("POST", f"/issues/{pull.number}/comments", {"body": "/mergebot try"})["id"]

    def look_around(self) -> None:
        """Some find that the fix did not work, and reopen its issue."""
        for write in self._sandbox.ledger[self._seen_writes :]:
            if write.kind == "close" and write.detail["number"] in self.issues and self._dice.random() < 0.4:
                self._reopen_soon(write.detail["number"])
        super().look_around()

    def _reopen_soon(self, issue: int) -> None:
        self._timeline.after(
            self._dice.uniform(1, 90), lambda: self.call("PATCH", f"/issues/{issue}", {"state": "open"})
        )
