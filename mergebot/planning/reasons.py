"""Every reason why a change waits or has left, with its words.

A cause is called with its details: `Wait.UNRESOLVED(threads=2)`. Decisions go by the cause, and never by the words.
A cause is stored under its name. In the words, `{name:code}` picks one of `_FORMATS`, which keep users' text as text.

The note on a wait says what ends it, unless its words do. What to do after an ejection is in `next_steps`.
Once a change is queued, `scheduler.places` has the words for why it has not landed: its standing, a pause or a freeze.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from enum import Enum
from string import Formatter
from typing import Any

from mergebot.planning.lifecycles import EntryState
from mergebot.planning.text import abbreviated, code, counted, date_and_time, link, listed, pull_requests

_RELABEL = "a person with write access can take the label off and add it again"
_IF_LONG_LIVED = "If pull requests are meant to land on it, add it to `long_lived` in the default branch's config."
_DOUBTFUL_PARENT = (
    "It builds on {{branch:code}}, which is the branch of #{{parent}}, {}. "
    f"{_IF_LONG_LIVED} Otherwise change its base, and name what must land first with `Depends-On:`."
)
_INTERRUPTED = (
    "It was to land together with other pull requests, but that batch was interrupted. "
    "So the commits after {since:commit} have not passed CI, and someone should check the base branch."
)
_GATED = "It changes the setup of CI or merging{paths:where}"
_REBASE = "On its branch, run {command:long}, and then `git push --force-with-lease`."
_APPROVAL = "It needs an approval of this commit from someone with write access who is neither its author nor a bot."


class Cause(Enum):
    def __call__(self, **details: object) -> "Reason":
        return Reason(self, _Words().format(self.value, **details), _STATES[type(self)])

    @property
    def stored(self) -> str:
        return self.name.lower()


class Wait(Cause):
    """It keeps its label, and joins the queue once this is settled."""

    # Its label
    UNREAD = "GitHub has yet to answer for this pull request."  # the bot asks again by itself
    UNREADABLE = "GitHub keeps failing to answer for this pull request."  # the bot keeps asking by itself
    NOT_FOUND = "GitHub cannot find this pull request."  # the bot keeps asking by itself
    UNCONFIRMED = "GitHub has yet to confirm that the label is on this commit."  # it passes by itself
    RETRIED = "It is being retried."  # the bot reads it again, and then it joins the queue
    TWO_METHODS = "The labels {labels:list} ask for different methods. Keep one."
    METHOD_REFUSED = (
        "Its label asks for the {method:code} method, which the repository's settings or the branch's rules do not "
        "allow. Remove that label{others:instead}."
    )

    # Its commits
    TOO_LONG_TO_REBASE = (
        "It has {commits:,} commits, and GitHub's limit for a rebase is {limit}. It needs another method."
    )
    """Squash some of its commits, or add the label of another method."""
    UNFETCHABLE = "Its latest commit cannot be fetched from GitHub."  # the bot keeps trying by itself
    NEEDS_A_REBASE = "It keeps its label, but needs a rebase: it conflicts with the base branch{paths:in}."
    """Rebase it, or merge the base into it, and push. Its label stays on."""
    GIT_FAILS = "mergebot cannot work with its commits, and keeps trying: {error:code}."
    """If this lasts, show the error to whoever runs the bot."""

    # What it depends on
    PARENT_UNFETCHABLE = "Its commits, or those of #{parent}, cannot be fetched from GitHub."
    """The bot keeps trying by itself."""
    STILL_STACKED = (
        "#{parent} has landed, and GitHub has yet to move it to {trunk:code}. Unstack it if that never happens."
    )
    NOT_RETARGETED = "#{parent} has landed, and its base has yet to become {trunk:code}."  # the bot changes its base
    DEPENDS_ON_PROSE = "`Depends-On:` takes `#12` or a pull request's URL, not {text:short}. Edit the description."
    DEPENDS_ON_ELSEWHERE = "`Depends-On:` names {name:code}, which is not in this repository. Edit the description."
    DEPENDS_ON_ITSELF = "`Depends-On:` names this pull request itself. Edit the description."
    DEPENDS_ON_MANY = "`Depends-On:` names {count} pull requests, and the limit is {limit}. Edit the description."
    DEPENDS_ON_NOTHING = "`Depends-On:` names #{other}, which is no pull request here. Edit the description."
    CYCLE = (
        "Its dependencies form a cycle, so none can land first: {cycle:chain}. "
        "Remove a `Depends-On:`, or change a base."
    )
    DEPENDENCY_CLOSED = (
        "It depends on #{other}, which was closed without landing. Reopen that, or edit the description."
    )
    DEPENDENCY_UNQUEUED = "It lands after #{other}, which is not in this queue."
    """Label that one. If it has another base, it has to be merged first."""
    DEPENDENCY_WAITS = "It lands after #{other}, which is waiting too."  # see that one's check run
    PARENT_IS_GATED = "It is built once #{parent} has landed, since that changes the setup of CI or merging."
    """That one passes the gate, and lands."""

    # Its base
    BROKEN_CONFIG = (
        "mergebot's config on the base branch is broken. Only a pull request that repairs it can land.\n"
        "{error:problems}"
    )
    """Queue a pull request that repairs the config. `mergebot config check` tests the repair."""
    ALARM = "The queue is paused. {alarm}"  # someone with write access checks the base, and resumes the queue
    BRANCH_IN_THE_WAY = "The branch {branch:code} is in the way of the branches that builds need. Rename or delete it."
    BASE_IS_CLOSED = "{rule}"
    NO_METHOD = (
        "No merge method is allowed here. Change `method` in `.github/mergebot.yml`, or the repository's settings."
    )
    CONFIGURED_METHOD_REFUSED = (
        "The {method:code} method is not allowed here. "
        "Change `method` in `.github/mergebot.yml`, or the repository's settings."
    )
    NO_JOBS = (
        "There is no job to test it with, so nothing can land. Make a check required on the base branch, "
        "or name one in `.github/mergebot.yml` there: `jobs: {{test: {{}}}}`."
    )

    # A bot's limits
    BOT_AT_THE_GATE = (
        f"{_GATED}, and a bot's label never counts for that. "
        f"To queue it, {_RELABEL}. It then needs an approval and verification, like any such change."
    )
    BOT_TOO_FLAKY = (
        "A bot's label counts only while the jobs that its change needs are steady. "
        "Over the last 7 days, these have a flake rate above {limit:g}%:\n{jobs:rates}\n\n"
        f"It goes on when the rate falls. To queue it now, {_RELABEL}."
    )

    # The pull request itself
    DRAFT = "It is a draft."  # mark it as ready for review
    CHANGES_REQUESTED = "Changes are requested by {people:reviewers}."
    """That reviewer approves it, or the review is dismissed."""
    TOO_FEW_APPROVALS = "It needs {lacking:reviews} from someone with write access."  # get those approvals
    REVIEW_REQUIRED = "GitHub still requires a review: of a code owner, say, or of the latest push."
    """Get the review that GitHub's merge box asks for."""
    UNRESOLVED = "It has {threads:conversations}."  # resolve them
    CHECKS_FAILED = "Required checks did not pass on the pull request: {checks:list}."  # run them again, or push a fix
    CHECKS_PENDING = "Required checks have yet to pass on the pull request: {checks:many}."
    """They pass. If one never starts, `mergebot doctor` says why."""
    OWN_RUN_PENDING = "Its own CI is still running, and will spare a build of the jobs that pass there."
    """That run ends, or outlasts `timeouts.finish`. If it did not pass, the change is queued and built."""
    BUILT_MEANWHILE = "Meanwhile, spare runners may build what else it needs. No result counts against it until then."
    """This follows one of the two sentences above, and ends with it."""

    # The gate. Those after the first are its `lacks`.
    GATE = f"{_GATED}, and a label alone is not enough for that.\n{{lacks:bullets}}{{waivable:how_to_waive}}"
    """Each thing that it lacks is listed beneath, in the words below. A waiver spares verification, but not the
    approval."""
    GATE_APPROVAL = f"{_APPROVAL} Someone who works alone can set `gate: {{{{solo: true}}}}` in the base's config."
    """Get that approval. A later push needs a new one."""
    GATE_FORK_APPROVAL = (
        f"{_APPROVAL} It comes from a fork and builds see the repository's secrets, so nothing is built until then."
    )
    """Get that approval. A later push needs a new one."""
    GATE_COPILOT_APPROVAL = (
        "Two people with write access must approve this commit, as one may have asked Copilot for it."
    )
    """Get both approvals."""
    GATE_TOO_MANY_FILES = "It changes more than {limit:,} files, too many to look through. Split it."
    GATE_BREAKS_CONFIG = "It would leave the config broken, so its steps cannot be read. Fix {problem:code}."
    GATE_NO_VERIFIER = (
        "Its steps cannot be verified: the base has no {path:code}, and a change never brings its own. "
        "Land mergebot's `config/workflows/verify.yml` under that name first, in a pull request of its own."
    )
    GATE_IDLE_VERIFIER = (
        "Its steps cannot be verified: have the base's {path:code} run on pushes to `mergebot/**/verify-*`."
    )
    GATE_FAILED = "{verdict} Its report, in a check run of its own, has the remedy. Push a fix.{url:run}"
    GATE_INCONCLUSIVE = "{verdict} Push a fix or, to try again, remove the label and add it anew.{url:run}"
    GATE_MORE_FAILED = "{count} more verifications did not pass."  # each has a report of its own
    GATE_VERIFYING = (
        "Verification is under way for {names:list}: it is run twice, to see that a second run does the same."
    )
    """Both runs end. A check run named `mergebot report: …` then has the result."""


class Ejection(Cause):
    """It loses its label, and its author is told."""

    # Its label
    NO_WRITE_ACCESS = "The label was added by {actor:code}, who has no write access."
    LABELLER_DELETED = "The label was added by an account that has since been deleted."
    CLOSED_SINCE = "It was closed after it was labelled."
    NEW_BASE = "The base branch changed after it was labelled."
    NEW_HEAD = "New commits were pushed after it was labelled."
    NEW_HEAD_BY_DATE = (
        "New commits were pushed after it was labelled, to judge by its latest commit's date: {date:time}."
    )
    DATED_IN_THE_FUTURE = (
        "The date of its latest commit is in the future, so there is no telling whether the label came after it."
    )
    FORK_UNSEEN = (
        "GitHub never told mergebot of the label, so there is no telling which commit of this fork it was meant for."
    )
    ANOTHER_COMMIT = "The label was meant for another commit."
    PUSHED_BY_OTHERS = "{others:people} pushed after it was labelled, and only people with write access may do that."
    PUSHER_UNKNOWN = "New commits were pushed after it was labelled, and GitHub does not show by whom."
    PUSHED_WHILE_LANDING = "New commits were pushed while it was landing."

    # A bot's label
    BOT_UNLISTED = (
        "The label was added by {bot:code}, a bot that is not allowed to queue. To allow it in future, add "
        "{quoted:code} to `bots.allow` in the base branch's `.github/mergebot.yml`."
    )
    BOT_NOT_THE_AUTHOR = "{bot:code} is a bot, and may queue only its own pull requests."
    BOT_FORK = "{bot:code} is a bot, and may not queue a fork."
    BOT_STACKED = "It is based on another pull request's branch, and a bot may not queue those."
    BOT_NOT_ALONE = "{others:people} pushed to this branch, and a bot's label covers only its own pushes."
    BOT_PUSHES_UNSEEN = "GitHub does not show that {bot:code} alone has pushed to this branch."

    # Limits
    TOO_MANY_FILES = "It changes {files:,} files, and mergebot's limit is {limit:,}. Split it."
    QUEUE_IS_FULL = "The queue is full, at mergebot's limit of {limit:,}."
    TOO_MANY = "{excess}"

    # Its stack
    STACK_TOO_DEEP = "It is in a stack of pull requests that is deeper than mergebot's limit of {limit}."
    TWO_PARENTS = _DOUBTFUL_PARENT.format("and of #{other} too")
    PARENT_WAS_CLOSED = _DOUBTFUL_PARENT.format("which was closed without landing")
    PARENT_HAS_MOVED = _DOUBTFUL_PARENT.format("and has moved since that landed")
    PARENT_SEEMS_LONG_LIVED = _DOUBTFUL_PARENT.format(
        "but has had other pull requests merged, as a long-lived branch would"
    )
    BECAME_A_STACK = (
        f"Since it was labelled, its base {{branch:code}} has become another pull request's branch. {_IF_LONG_LIVED}"
    )
    PARENT_CLOSED = (
        "#{parent}, on which it is based, was closed without landing. "
        "Rebase it without those commits, and change its base."
    )
    PARENT_MERGED_ELSEWHERE = (
        "#{parent}, on which it is based, was merged into {base:code}, not {trunk:code}. "
        "Rebase it without those commits, and change its base."
    )
    PARENT_REWRITTEN_SINCE = "#{parent}, on which it is based, was rewritten after it was labelled."
    HOLDS_DROPPED_COMMITS = (
        f"#{{parent}} was rewritten, and this still holds commits that were dropped from it. {_REBASE}"
    )
    HOLDS_ORIGINALS = (
        "#{other} landed as new commits, and this still holds the originals, so GitHub would not merge it as "
        f"written. {_REBASE}"
    )
    RETARGET_REFUSED = "#{parent} has landed, but GitHub refused to move it to {trunk:code}: {refusal:code}."
    DEPENDENCY_REMOVED = "Its dependency on #{other} was removed after it was labelled."

    # Its base
    CONFLICTS = "It conflicts with the base branch{paths:in}."
    CONFLICTS_WITH = "The other side of the conflict came with {others:numbers}."  # this adds to the sentence above
    UNRELATED = "It shares no history with the base branch."
    HOLDS_REMOVED_COMMITS = (
        "A force-push removed commits from {base:code}, and this pull request would bring them back, starting with "
        "{commit:commit}."
    )
    BASE_IS_GONE = "Its base branch is gone."
    BASE_WAS_RENAMED = "Its base branch was renamed to {name:code}."

    # Its builds. `result` is what CI showed, and those after the first two add to them.
    UNPROVEN = "{result}"
    JOB_FAILED = "{result}{tests:failing}"
    NOT_RETRIED = (
        "It was not retried: {job:code} runs the step {step:code}, "
        "which changes things outside CI, and has not been shown to be safe to run twice."
    )
    NOT_BUILT_AGAIN = "Nothing that {job:code} reads has changed since that failure, so nothing was built this time."
    """This adds to a failure, whose next step applies."""
    FAILS_WITH = (
        "That passes on this pull request alone, but not together with {others:numbers}, which landed first. "
        "Update the branch to see the failure."
    )
    """This adds to a failure, whose next step applies."""
    TESTED_WITH = (
        "It was tested together with {others:numbers}, which landed first. "
        "If it passes alone, update the branch to see the failure."
    )
    """This adds to a failure, whose next step applies."""

    # Its landing
    CHANGES_NOTHING = (
        "Nothing would change: merging it leaves {base:code} exactly as it is, so the commit would be empty. If it "
        "reverts something that was squashed or rebased, make the revert on a new branch from {base:code}."
    )
    REBASE_DIFFERS = "Replaying its commits one by one does not give the files that were tested. Rebase it yourself."
    MERGE_REFUSED = "GitHub refused to merge it: {refusal:code}.{advice:more}"
    MERGE_UNANSWERED = (
        "GitHub gave no clear answer to {requests} requests to land it, and it is not on the base branch. "
        "One of them may yet take effect; mergebot is watching for that."
    )


class Withdrawal(Cause):
    """Someone took it out on purpose, or there is nothing left to do."""

    UNLABELLED = "The label was removed."
    OTHER_LABEL = "The label {label:code} has taken the place of this one."
    LABEL_IS_GONE = "Its label is gone: it may have been renamed."
    CLOSED = "It was closed."
    MERGED_BY_HAND = "It was merged by someone else."
    LANDED_BEFORE = "Commit {head:commit} has landed already."
    ON_THE_BASE = "Its commits are on the base branch already."
    DEQUEUED = "{actor:code} took it out{note:saying}"


class Landing(Cause):
    PROVEN = "Landed as {commit}."
    WRONG_TREE = "The queue is paused. {alarm}"
    BATCH_LOST_ITS_BASE = f"{_INTERRUPTED} The branch is gone."
    BATCH_REWRITTEN = f"{_INTERRUPTED} The branch's history has been rewritten since."
    BATCH_UNTESTABLE = f"{_INTERRUPTED} There is no job to test it with."
    BATCH_FAILED = (
        f"{_INTERRUPTED} Its latest commit, {{tip:commit}}, was built and did not pass. {{result}}{{url:details}}"
    )


# No landing on the base lifts these, so a push there is no reason to read the pull request again.
ITS_OWN = frozenset(
    {
        *(Wait.DRAFT, Wait.CHANGES_REQUESTED, Wait.TOO_FEW_APPROVALS, Wait.REVIEW_REQUIRED, Wait.UNRESOLVED),
        *(Wait.CHECKS_FAILED, Wait.CHECKS_PENDING, Wait.OWN_RUN_PENDING),
    }
)
# These keep every change from landing, and only someone who looks after the repository can lift them.
BLOCKING = (Wait.BRANCH_IN_THE_WAY, Wait.BASE_IS_CLOSED, Wait.NO_METHOD, Wait.CONFIGURED_METHOD_REFUSED, Wait.NO_JOBS)
CAUSES = {cause.stored: cause for kind in (Wait, Ejection, Withdrawal, Landing) for cause in kind}
_STATES = {
    Wait: EntryState.WAITING,
    Ejection: EntryState.EJECTED,
    Withdrawal: EntryState.WITHDRAWN,
    Landing: EntryState.LANDED,
}


@dataclass(frozen=True)
class Reason:
    cause: Cause
    text: str  # Markdown
    state: EntryState  # the one that it puts an entry in
    url: str = ""
    until: float | None = None  # when to look again, though no webhook may say so

    def __str__(self) -> str:
        return self.text

    @property
    def waits(self) -> bool:
        return self.state is EntryState.WAITING

    def and_also(self, *others: "Reason") -> "Reason":
        return replace(self, text=" ".join(one.text for one in (self, *others)))

    def as_wait(self) -> "Reason":
        return replace(self, state=EntryState.WAITING)

    def as_ejection(self) -> "Reason":
        return replace(self, state=EntryState.EJECTED)


def all_of(reasons: Iterable[Reason | None]) -> Reason | None:
    """Their words, under the first one's cause."""
    found = [reason for reason in reasons if reason]
    return found[0].and_also(*found[1:]) if found else None


def _rates(jobs: list[tuple[str, float, int]]) -> str:
    """Rounded, since each new wording costs an edit of the check run."""
    lines = [f"{code(job)}: {float(f'{rate * 100:.2g}'):g}%, from {counted(n, 'flake')}" for job, rate, n in jobs[:10]]
    return _FORMATS["bullets"](lines + [f"and {len(jobs) - 10} more"] * (len(jobs) > 10))


_FORMATS: dict[str, Callable[[Any], str]] = {
    "code": code,
    "short": lambda text: code(text, 80),
    "long": lambda text: code(text, 500),
    "list": listed,
    "many": lambda names: listed(names, most=50),
    "commit": abbreviated,
    "numbers": pull_requests,
    "time": date_and_time,
    "bullets": lambda lines: "".join(f"\n- {line}" for line in lines),
    "problems": lambda error: _FORMATS["bullets"](map(code, error.splitlines()[:20])),
    "rates": _rates,
    "chain": lambda numbers: " → ".join(f"#{number}" for number in numbers),
    "reviews": lambda count: counted(count, "more approving review"),
    "conversations": lambda count: counted(count, "unresolved conversation"),
    "reviewers": lambda logins: listed(logins) or "a reviewer",
    "people": lambda logins: listed(logins, most=3) or "Someone else",
    "saying": lambda note: f": {code(note)}" if note else ".",
    # These are left out if there is nothing to say.
    "more": lambda text: text and f" {text}",
    "in": lambda paths: f" in {listed(paths)}" if paths else "",
    "where": lambda paths: f", in {listed(paths, most=5)}" if paths else "",
    "instead": lambda methods: f", or use the label for one of: {listed(methods)}" if methods else "",
    "failing": lambda tests: f" Failing test{'s' * (len(tests) > 1)}: {listed(tests)}." if tests else "",
    "run": lambda url: _FORMATS["more"](link("See the run.", url)),
    "details": lambda url: _FORMATS["more"](link("See the details.", url)),
    "how_to_waive": lambda waivable: (
        "\n\nA maintainer can waive verification of this commit with a new comment: `/mergebot waive REASON`."
        * waivable
    ),
}


class _Words(Formatter):
    def format_field(self, value: object, format_spec: str) -> str:
        return _FORMATS[format_spec](value) if format_spec in _FORMATS else format(value, format_spec)
