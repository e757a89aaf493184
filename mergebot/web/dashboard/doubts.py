"""For each uncertain write: what to look for on GitHub, and the commands that settle it."""

import shlex
from dataclasses import dataclass
from urllib.parse import quote

from mergebot.engine import effects
from mergebot.engine.effects import Effect
from mergebot.engine.effects.pull_request import DeleteComment, SetAsideCheckRun
from mergebot.git import notes_ref
from mergebot.planning.text import code
from mergebot.store.tables import EffectRow

_ID = "Its id is the last number in its link."


@dataclass(frozen=True)
class Sign:
    words: str  # what shows that it happened, in Markdown
    path: str = ""  # where, below the repository's address
    result: str = ""  # for `--result`: the value, or a word in capitals that stands for it


@dataclass(frozen=True)
class Doubt:
    record: EffectRow
    what: str
    sign: Sign

    def command(self, *, done: bool) -> str:
        result = ["--result", self.sign.result] if self.sign.result else []
        return shlex.join(["mergebot", "resolve", self.record.key, *(["--done", *result] if done else ["--not-done"])])


def doubt(record: EffectRow, base: str) -> Doubt:
    effect = Effect.of(record)
    return Doubt(record, effect.describe(), _of_git(effect, base) or _of_ci(effect) or _of_a_pull_request(effect))


def _of_git(effect: Effect, base: str) -> Sign | None:
    commits, notes = f"/commits/{quote(base)}", notes_ref(base)
    match effect:
        case effects.LandByPush(commit=commit):
            return Sign(f"Commit {code(commit[:12])} in the history of {code(base)}.", commits, commit)
        case effects.LandByMerge(number=number):
            words = f"A commit that merges #{number} in the history of {code(base)}, even if that is still open."
            return Sign(f"{words} Put its whole id in place of `COMMIT`.", commits, "COMMIT")
        case effects.FenceLanding():
            return Sign(f"A new commit on {code(notes)}, which `git ls-remote` shows and GitHub's pages do not.")
        case effects.PublishCertificate(commit=commit):
            return Sign(f"A note on {code(commit[:12])} in {code(notes)}. Fetch that ref, as GitHub shows no notes.")
        case effects.PushBuild(ref=ref) | effects.DeleteBuildRef(ref=ref):
            branch, gone = ref.removeprefix("refs/heads/"), isinstance(effect, effects.DeleteBuildRef)
            return Sign(f"{'No' if gone else 'A'} branch {code(branch)}.", f"/branches/all?query={quote(branch)}")
    return None


def _of_ci(effect: Effect) -> Sign | None:
    match effect:
        case effects.CancelRun(run=run):
            return Sign("The run shown as cancelled.", f"/actions/runs/{run}")
        case effects.RerunFailedJobs(run=run, attempt=attempt):
            return Sign(f"An attempt {attempt + 1} of the run.", f"/actions/runs/{run}")
        case effects.CreateCheckRun(commit=commit, status=status):
            words = f"A check of the bot's with the title {code(status.title)}. {_ID} Put that in place of `ID`."
            return Sign(words, f"/commit/{commit}/checks", "ID")
        case effects.EditCheckRun(check_run=run, status=status):
            return Sign(f"The title {code(status.title)} on the bot's check.", f"/runs/{run}")
        case SetAsideCheckRun(check_run=run):
            return Sign("The title `Duplicate` on the check.", f"/runs/{run}")
    return None


def _of_a_pull_request(effect: Effect) -> Sign:
    pull = f"/pull/{effect.number}"
    match effect:
        case effects.Comment(text=text):
            words = f"A comment of the bot's that begins {code(text, 80)}. {_ID} Put that in place of `ID`."
            return Sign(words, pull, "ID")
        case DeleteComment(comment=comment):
            return Sign("Only one copy of the bot's comment.", f"{pull}#issuecomment-{comment}")
        case effects.RemoveLabel(label=label):
            return Sign(f"A line in the timeline that says that the bot removed {code(label)}.", pull)
        case effects.RestoreLabel(label=label):
            return Sign(f"The label {code(label)} on the pull request.", pull)
        case effects.ClosePullRequest():
            return Sign("The pull request shown as closed or merged.", pull)
        case effects.CloseIssue(issue=issue):
            return Sign("A line in the issue's timeline that says that the bot closed it.", f"/issues/{issue}")
        case effects.Retarget(new=new):
            return Sign(f"{code(new)} as the pull request's base.", pull)
    return Sign("The notification, wherever `MERGEBOT_NOTIFY_URL` leads.")
