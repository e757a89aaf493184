"""Effects that tell people things: the check run, comments and the label. Also those that close or retarget."""

from abc import abstractmethod

from mergebot.engine.context import Context
from mergebot.engine.effects.protocol import Repeat, Request, perform
from mergebot.planning.authorisation import last_label
from mergebot.planning.status import Status
from mergebot.planning.text import clipped
from mergebot.store import entries
from mergebot.store.tables import EffectRow, EffectState, HintRow, Topic


class _Create(Request):
    """Nothing makes a repeat harmless. The thing carries its key as a marker, so that copies can be found."""

    repeat = Repeat.AFTER_THE_BOUND

    @abstractmethod
    def copies(self, context: Context) -> list[int]:
        pass

    @abstractmethod
    def removal(self, key: str, copy: int) -> Request:
        pass

    def read_back(self, context: Context) -> str | None:
        return str(min(copies)) if (copies := self.copies(context)) else None

    def as_reported(self, context: Context, result: str) -> str | None:
        return result if result in map(str, self.copies(context)) else None

    def review(self, context: Context, record: EffectRow) -> None:
        for copy in self.copies(context) if record.state == EffectState.DONE else []:
            if str(copy) != record.detail:
                line = context.journal.line("duplicate", self.describe(), self.number, self.key)
                perform(context, self.removal(f"{self.key}/duplicate/{copy}", copy), line)


class Comment(_Create):
    does = "comment"
    number: int
    text: str

    @property
    def marker(self) -> str:
        return f"<!-- mergebot:{self.key} -->"

    def request(self, context: Context) -> int:
        return context.repo.comment(self.number, f"{clipped(self.text)}\n\n{self.marker}")

    def copies(self, context: Context) -> list[int]:
        return [one.id for one in context.repo.own_comments(self.number) if one.body.rstrip().endswith(self.marker)]

    def removal(self, key: str, copy: int) -> Request:
        return DeleteComment(key=key, number=self.number, comment=copy)


class DeleteComment(Request):
    does = "delete duplicate comment {comment}"
    number: int
    comment: int

    def request(self, context: Context) -> None:
        context.repo.delete_comment(self.comment)

    def read_back(self, context: Context) -> str | None:
        return None if any(one.id == self.comment for one in context.repo.own_comments(self.number)) else ""


class CreateCheckRun(_Create):
    does = "create the check run: {status.title}"
    commit: str
    status: Status

    def request(self, context: Context) -> int:
        return context.repo.create_check_run(self.commit, self.key, self.status.fields())

    def copies(self, context: Context) -> list[int]:
        return [run.id for run in context.repo.own_check_runs(self.commit) if run.external_id == self.key]

    def removal(self, key: str, copy: int) -> Request:
        return SetAsideCheckRun(key=key, number=self.number, check_run=copy)

    def review(self, context: Context, record: EffectRow) -> None:
        """Its entry may have followed a rebase before it learned of this check run, and must then end it."""
        super().review(context, record)
        if record.state != EffectState.DONE or self.number is None:
            return
        for entry in entries.of_pull_request(context.journal, self.number):
            if entry.head != self.commit and self.key.startswith(f"{entry.key}/check/"):
                run, links = context.repo.check_run(int(record.detail)), entry.ties
                if run and run.status != "completed" and run.id not in links.left_behind:
                    entry.ties, entry.settled = links.but(left_behind=(*links.left_behind, run.id)), False
                    context.journal.save(entry)


class CreateReport(CreateCheckRun):
    """A verification's own check run."""

    does = "create the check run {name}: {status.title}"
    name: str

    def request(self, context: Context) -> int:
        return context.repo.create_check_run(self.commit, self.key, {**self.status.fields(), "name": self.name})

    def copies(self, context: Context) -> list[int]:
        return [run.id for run in context.repo.own_check_runs(self.commit, self.name) if run.external_id == self.key]


class SetAsideCheckRun(Request):
    """GitHub cannot delete a check run, so a duplicate is renamed and ended."""

    does = "set aside duplicate check run {check_run}"
    check_run: int

    def request(self, context: Context) -> None:
        status = Status("Duplicate", "GitHub made this check run twice. See the one named `mergebot`.", "neutral")
        context.repo.edit_check_run(self.check_run, {"name": "mergebot (duplicate)", **status.fields()})

    def read_back(self, context: Context) -> str | None:
        run = context.repo.check_run(self.check_run)
        return "" if run and run.title == "Duplicate" else None


class EditCheckRun(Request):
    does = "edit the check run: {status.title}"
    entry: int
    check_run: int
    status: Status

    def request(self, context: Context) -> None:
        context.repo.edit_check_run(self.check_run, self.status.fields())

    def read_back(self, context: Context) -> str | None:
        run = context.repo.check_run(self.check_run)
        return "" if run and (run.title, run.summary) == (self.status.title, self.status.text) else None

    def review(self, context: Context, record: EffectRow) -> None:
        if self.read_back(context) is not None:  # if a newer edit was made, this one has come late and undone it
            context.journal.save(entries.show_anew(self.entry, self.check_run, unless_shown=self.status.fingerprint))


class RemoveLabel(Request):
    does = "remove the label"
    number: int
    label: str
    label_event: int

    def request(self, context: Context) -> None:
        context.repo.remove_label(self.number, self.label)

    def read_back(self, context: Context) -> str | None:
        """Done once that adding of the label is undone. A later one is a new request, and must stay."""
        label = last_label(context.repo.issue_events(self.number), self.label, context.repo.login)
        return "" if label and (label.removed or label.removed_by_bot or label.event.id > self.label_event) else None

    def review(self, context: Context, record: EffectRow) -> None:
        label = last_label(context.repo.issue_events(self.number), self.label, context.repo.login)
        if label is None or label.event.id <= self.label_event or not label.removed_by_bot:
            return
        # It may have come late, and taken away a newer label before the bot had seen that one.
        if all(one.label_event != label.event.id for one in entries.of_pull_request(context.journal, self.number)):
            hint = HintRow(queue=context.queue.id, topic=Topic.LABEL, number=self.number, name=self.label.casefold())
            context.journal.save(hint)


class RestoreLabel(Request):
    does = "put back a label that a late request removed"
    number: int
    entry: int
    label: str

    def request(self, context: Context) -> None:
        context.repo.add_label(self.number, self.label)

    def read_back(self, context: Context) -> str | None:
        pull = context.repo.pull(self.number)
        return "" if pull and self.label.casefold() in pull.labels else None

    def review(self, context: Context, record: EffectRow) -> None:
        if self.read_back(context) is not None:  # if the entry has ended since, the label must come off again
            context.journal.save(entries.unlabel_anew(self.entry))


class ClosePullRequest(Request):
    does = "close a pull request that has landed"
    number: int

    def request(self, context: Context) -> None:
        context.repo.close(self.number)

    def read_back(self, context: Context) -> str | None:
        pull = context.repo.pull(self.number)
        return "" if pull and not pull.open else None


class CloseIssue(Request):
    """A repeat would close an issue that someone has reopened meanwhile."""

    does = "close the linked issue #{issue}"
    repeat = Repeat.AFTER_THE_BOUND

    issue: int
    since: float  # whoever has closed or reopened it from then on has the last word

    def request(self, context: Context) -> None:
        context.repo.close_issue(self.issue)

    def read_back(self, context: Context) -> str | None:
        if not context.repo.is_open_issue(self.issue):
            return ""
        events = context.repo.issue_events(self.issue)
        return "" if any(one.kind in ("closed", "reopened") and one.at >= self.since for one in events) else None

    def review(self, context: Context, record: EffectRow) -> None:
        """A request that came late or twice may have overruled whoever reopened it. Nothing can prevent that."""
        events = [one for one in context.repo.issue_events(self.issue) if one.at >= self.since]
        closers = [one.actor for one in events if one.kind == "closed"]
        if context.repo.login in closers[1:]:
            text = f"#{self.issue} was closed again after someone had reopened it"
            record.watch_until = 0  # so that it is told once
            context.journal.save(record, context.journal.line("duplicate", text, self.number, self.key))


class Retarget(Request):
    does = "change the base from {old} to {new}"
    number: int
    old: str
    new: str

    def request(self, context: Context) -> None:
        context.repo.retarget(self.number, self.new)

    def read_back(self, context: Context) -> str | None:
        """If somebody has given it yet another base, that must stay."""
        pull = context.repo.pull(self.number)
        return "" if pull and pull.base != self.old else None


class EndOldCheckRun(EditCheckRun):
    """The one on a head that GitHub has rebased."""

    def review(self, context: Context, record: EffectRow) -> None:
        """However late it comes, it undoes nothing."""
