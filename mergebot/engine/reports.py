"""Bringing each pull request into line with its entry: the check run, a comment, the label.

The front of a queue is told at once, unless the installation is near GitHub's limit on writes. The backs of its queues
share a pace: see `in_turn`.
"""

import hashlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from pydantic import TypeAdapter

from mergebot.engine import effects
from mergebot.engine.context import Context
from mergebot.engine.effects.protocol import Request
from mergebot.engine.stacks import retarget_dependants
from mergebot.github import TooMany
from mergebot.planning import pacing, status
from mergebot.planning.authorisation import last_label
from mergebot.planning.certificate import Certificate
from mergebot.planning.gate import with_waiver
from mergebot.planning.landing import cleared_until
from mergebot.planning.lifecycles import EntryState, LandingState
from mergebot.planning.next_steps import next_step
from mergebot.planning.orders import Kind
from mergebot.planning.scheduler import Place, Standing
from mergebot.planning.status import Status
from mergebot.planning.text import abbreviated, code
from mergebot.store import entries, queues
from mergebot.store.effects import sent_since
from mergebot.store.landings import attempts
from mergebot.store.tables import BuildRow, EffectRow, EffectState, EntryRow, FlakeRow, RepositoryRow

_STATUS = TypeAdapter(Status)
_MARKED_MERGED_WITHIN = 60.0
"""Time that GitHub has to mark a landed pull request as merged. Then the bot says so, and closes it."""
_GITHUB_GOES_FIRST = 60.0
"""Time that GitHub has to close the issues that a landed pull request links to. Then the bot closes them."""
_CLOCK_SKEW = 30.0
_SEEN_LATELY = 60 * 60.0
_HOUR = 60 * 60.0
_MOST_NOTICES = 20
_PACE = "reports paid for by {}"


def report(
    context: Context,
    entry: EntryRow,
    uncertain: Sequence[EffectRow] = (),
    place: Place | None = None,
    flakes: Sequence[FlakeRow] = (),
    builds: Sequence[BuildRow] = (),
) -> None:
    """Write whatever the pull request does not yet show. When it shows how the entry ended, that is settled."""
    if _stays_cleared(context, entry):
        return
    wanted = status_of(context, entry, place, builds)
    doubts = {record.key: effects.Effect.of(record).describe() for record in uncertain if _concerns(record, entry)}
    news = status.first_flakes([(flake.job, flake.test) for flake in flakes], flakes[0].run) if flakes else ""
    shown = show(context, entry, status.with_doubts(status.with_note(wanted, news), doubts)) and not doubts
    warned = not news or _comment(context, entry, "flaky", news)
    shown &= _end_old_check_runs(context, entry)
    if entry.active:
        return
    # The label goes first, so that whoever reads the comment can add it again at once.
    tidy = _close(context, entry) if entry.state == EntryState.LANDED else _remove_label(context, entry)
    if entry.state == EntryState.LANDED:
        tidy &= _close_linked(context, entry)
    silent = wanted.conclusion != "failure" or _was_told(context, entry)
    told = silent or _comment(context, entry, "ended", f"**{wanted.title}.** {wanted.summary}")
    if shown and warned and tidy and told:
        entry.settled = True
        context.journal.save(entry)


def _end_old_check_runs(context: Context, entry: EntryRow) -> bool:
    """Those on the heads that GitHub has rebased. False if unfinished."""
    for run in entry.ties.left_behind:
        key, moved = (
            f"{entry.key}/check/old/{run}",
            status.withdrawn("GitHub rebased it. See the check on its new commit."),
        )
        end = effects.EndOldCheckRun(key=key, number=entry.number, entry=entry.id, check_run=run, status=moved)
        if not effects.ended(effects.perform(context, end)):
            return False
        entry.ties = entry.ties.but(left_behind=entry.ties.left_behind[1:])
        context.journal.save(entry)
    return True


def _was_told(context: Context, entry: EntryRow) -> bool:
    """An agent that labels the same failure all day is told twice. After that the check run must do."""
    its_own = entries.of_pull_request(context.journal, entry.number) if entry.known_since else []
    last = [one for one in its_own if one.id < entry.id][-1:]
    return any((one.reason, one.url) == (entry.reason, entry.url) and bool(entry.url) for one in last)


def _concerns(record: EffectRow, entry: EntryRow) -> bool:
    """The check run cannot tell of its own writes."""
    if record.key.startswith(f"{entry.key}/"):
        return not record.key.startswith(f"{entry.key}/check/")
    return entry.active and record.key.startswith("build/") and record.number == entry.number


def show(context: Context, entry: EntryRow, wanted: Status) -> bool:
    """Make the entry's check run say this. False if that has to wait for a write of unknown outcome."""
    while entry.shown != wanted.fingerprint:
        key, number, step = f"{entry.key}/check/{entry.edits}", entry.number, wanted
        if wanted.conclusion is None and _has_ended(context, entry):  # GitHub cannot reopen it, so another follows
            if begun := context.journal.find(EffectRow, key):
                step = _STATUS.validate_python(begun.intent["status"])
            else:
                entry.check_run, entry.shown = None, ""
                context.journal.save(entry)
        record = effects.perform(
            context,
            effects.CreateCheckRun(key=key, number=number, commit=entry.head, status=step)
            if entry.check_run is None
            else effects.EditCheckRun(key=key, number=number, entry=entry.id, check_run=entry.check_run, status=step),
        )
        if not effects.ended(record):
            return False
        if entry.check_run is None and record.state == EffectState.DONE:
            entry.check_run = int(record.detail)
        entry.shown, entry.edits = _STATUS.validate_python(record.intent["status"]).fingerprint, entry.edits + 1
        context.journal.save(entry)
    return True


def _has_ended(context: Context, entry: EntryRow) -> bool:
    """Whether the entry has a check run with a conclusion."""
    if entry.check_run is None:
        return False
    last = context.journal.find(EffectRow, f"{entry.key}/check/{entry.edits - 1}") if entry.shown else None
    if last and last.state == EffectState.DONE:
        return last.intent["status"]["conclusion"] is not None
    run = context.repo.check_run(entry.check_run)  # a late edit may have changed it
    return run is not None and run.status == "completed"


def _is_cleared(entry: EntryRow) -> bool:
    return entry.shown == status.cleared(entry.head).fingerprint


def _stays_cleared(context: Context, entry: EntryRow) -> bool:
    """GitHub's rules are slow to see a green check, so it stays green between one try at merging and the next."""
    if entry.state != EntryState.QUEUED or not _is_cleared(entry):
        return False
    until = cleared_until(attempts(context.journal, entry))
    if context.clock() < until:
        context.wake(until)
    return context.clock() < until


def status_of(context: Context, entry: EntryRow, place: Place | None = None, builds: Sequence[BuildRow] = ()) -> Status:
    """What its check run is to say, with its buttons. `builds` are the open ones."""
    queue, now = context.queue, context.clock()
    found = with_waiver(_status(context, entry, place, builds), entry.clearance)
    if entry.state == EntryState.QUEUED and (hold := entry.hold(queue, now)):
        found = status.held(found, hold, paused=bool(queue.paused_by))
    frozen = queue.freeze_at(now) is not None
    if entry.active and entry.hotfix_label and not (frozen and entry.hotfix_by):
        found = status.with_note(found, status.of_an_idle_hotfix(entry.hotfix_label, frozen=frozen))
    if entry.state in (EntryState.EJECTED, EntryState.WITHDRAWN):
        who = {"labelled_by": entry.actor, "author": entry.author}
        found = status.with_next_step(found, next_step(entry.why, label=entry.label, lapsed=entry.lapsed, **who))
    buttons = entry.offers(queue)
    return replace(found, buttons=buttons, pause=queue.pause_order if Kind.RESUME in buttons else 0)


def withdraw_retry(context: Context, entry: EntryRow) -> None:
    """Once its pull request has moved on, an entry that has left offers no retry."""
    pull = context.repo.pull(entry.number)
    if pull and pull.open and pull.head == entry.head and pull.base in (context.queue.base, entry.ties.branch):
        return
    entry.lapsed = True
    entry.settled = entry.settled and show(context, entry, status_of(context, entry))
    context.journal.save(entry)


def _status(context: Context, entry: EntryRow, place: Place | None, builds: Sequence[BuildRow]) -> Status:
    match entry.state:
        case EntryState.WAITING:
            return status.waiting(entry.head, entry.reason, follows=entry.follows or entry.by_bot)
        case EntryState.QUEUED:
            last = (entry.number, *(place.batch if place else ()))
            own = [build for build in builds if entry.number in build.changes and build.number in last]
            url = context.commit_url(own[-1].commit) if own else ""
            return status.queued(entry.head, context.queue.base, entry.actor, place, context.clock(), build_url=url)
        case EntryState.EJECTED:
            return status.ejected(entry.reason, entry.url)
        case EntryState.WITHDRAWN:
            return status.withdrawn(entry.reason)
    for landing in attempts(context.journal, entry):
        if landing.state not in (LandingState.OPEN, LandingState.FAILED):
            return status.landed(Certificate.model_validate(landing.certificate), entry.number)
    return status.landed_unproven(entry.reason)


def _comment(context: Context, entry: EntryRow, purpose: str, text: str) -> bool:
    purpose += f"/{entry.retried}" if entry.retried and purpose == "ended" else ""
    comment = effects.Comment(key=f"{entry.key}/comment/{purpose}", number=entry.number, text=text)
    return effects.ended(effects.perform(context, comment))


def _remove_label(context: Context, entry: EntryRow) -> bool:
    try:
        label = last_label(context.repo.issue_events(entry.number), entry.label, context.repo.login)
    except TooMany:  # it may be a newer labelling, so it stays
        return True
    if label and (
        label.event.id > entry.label_event or label.removed or label.removed_by_bot or "merged" in label.since
    ):
        return True
    removal = effects.RemoveLabel(
        key=f"{entry.key}/unlabel/{label.last_event if label else 0}",
        number=entry.number,
        label=entry.label,
        label_event=entry.label_event,
    )
    return effects.ended(effects.perform(context, removal))


def _close(context: Context, entry: EntryRow) -> bool:
    """GitHub sometimes fails to mark a landed pull request as merged."""
    pull = context.repo.pull(entry.number)
    if pull and not retarget_dependants(context, entry, pull):
        return False
    if pull is None or not pull.open:
        return True
    if pull.head != entry.head:
        text = (
            f"Commit {abbreviated(entry.head)} has landed, but what was pushed after it has not. "
            f"To queue that, add the label {code(entry.label)} again."
        )
        return _remove_label(context, entry) and _comment(context, entry, "pushed", text)
    patience_ends = (entry.ended_at or 0) + _MARKED_MERGED_WITHIN
    if context.clock() < patience_ends:
        context.wake(patience_ends)
        return False
    text = "This pull request has landed, but GitHub did not mark it as merged, so it is being closed."
    close = effects.ClosePullRequest(key=f"{entry.key}/close", number=entry.number)
    return _comment(context, entry, "closing", text) and effects.ended(effects.perform(context, close))


def _close_linked(context: Context, entry: EntryRow) -> bool:
    """GitHub closes linked issues after its own merges, and perhaps not after a push. False if unfinished."""
    if not entry.closes:
        return True
    landings = [one for one in attempts(context.journal, entry) if one.state != LandingState.FAILED]
    if not any(one.by_push for one in landings) and (pull := context.repo.pull(entry.number)) and pull.merged:
        return True
    ended_at = entry.ended_at or 0
    if context.clock() < ended_at + _GITHUB_GOES_FIRST:
        context.wake(ended_at + _GITHUB_GOES_FIRST)
        return False
    landed_at = min((one.at for one in landings), default=ended_at)
    since = max(entry.labelled_at, landed_at - _CLOCK_SKEW)
    for issue in entry.closes:
        effect = effects.CloseIssue(key=f"{entry.key}/issue/{issue}", number=entry.number, issue=issue, since=since)
        record = context.journal.find(EffectRow, effect.key)
        needless = not (record and record.sends) and effect.read_back(context) is not None
        if needless or effects.ended(effects.perform(context, effect)):
            entry.closes = [other for other in entry.closes if other != issue]
            context.journal.save(entry)
    return not entry.closes


def of_broken_config(context: Context, error: str, told: Collection[int]) -> None:
    """It may be why they are not queued, so heads that were lately seen get a check run. Those in `told` have one."""
    queue, mistake = context.queue, hashlib.sha256(error.encode(errors="replace")).hexdigest()[:12]
    newest = entries.seen_lately(context.journal, context.clock() - _SEEN_LATELY, but=told, most=_MOST_NOTICES)
    for number, head in {seen.number: seen.head for seen in reversed(newest)}.items():
        notice = effects.CreateReport(
            key=f"notice/{queue.id}/{head}/{mistake}",
            number=number,
            commit=head,
            name="mergebot config",
            status=status.config_notice(queue.base, queue.tip, error),
        )
        with context.isolated(f"#{number}"):
            effects.perform(context, notice)


class Pace:
    """An installation's writes through the API, and its account of the reports at the backs of its queues."""

    def __init__(self, context: Context) -> None:
        self._context, self._journal = context, context.journal
        installation, now = self._journal.get(RepositoryRow, context.queue.repository).installation, context.clock()
        requests = [name for name, kind in effects.Effect.kinds.items() if issubclass(kind, Request)]
        self.in_an_hour = sent_since(self._journal, installation, requests, now - _HOUR)
        self._in_a_minute = sent_since(self._journal, installation, requests, now - 60)
        self._name = _PACE.format(installation)

    @cached_property
    def _paid_at(self) -> float:
        return queues.paid_at(self._journal, self._name)

    def has_room(self, *, ended: bool = False) -> bool:
        per_hour = self._context.writes_per_hour
        return pacing.leaves_room_to_land(self._in_a_minute, self.in_an_hour, ended=ended, per_hour=per_hour)

    def allows(self, *, urgent: bool) -> bool:
        """At the back of a queue. What is urgent may run further into debt, and use the last of the hour's requests."""
        affordable = urgent or self._context.repo.quota_left() >= pacing.RESERVE
        affordable &= self.has_room(ended=urgent) and pacing.writes_to_spare(self.in_an_hour, urgent=urgent) > 0
        return affordable and pacing.reports_allowed(self._paid_at, self._context.clock(), urgent=urgent) > 0

    def spend(self, count: int) -> None:
        queues.set_paid_at(self._journal, self._name, pacing.after_reports(self._paid_at, count, self._context.clock()))


def in_turn(context: Context, entries: Sequence[EntryRow], places: Mapping[int, Place]) -> Iterator[EntryRow]:
    """The unsettled entries to report on. Each must be reported on before the next is taken."""
    unsettled = [entry for entry in entries if not entry.settled]
    front = _front(unsettled, places) if len(unsettled) > pacing.FRONT else {entry.number for entry in unsettled}
    # A green check may be all it takes to open the merge button, so it is never left to stand.
    cleared = {one.number for one in unsettled if one.state != EntryState.LANDED and _is_cleared(one)}
    yield from (entry for entry in unsettled if entry.number in cleared)
    others = [entry for entry in unsettled if entry.number not in cleared]
    yield from _while_there_is_room(context, [entry for entry in others if entry.number in front])
    yield from _paced(context, sorted((entry for entry in others if entry.number not in front), key=_rank))


def _while_there_is_room(context: Context, front: Sequence[EntryRow]) -> Iterator[EntryRow]:
    """The rest are left to the sweeps, which take busy queues in turn. Timers would wake hundreds of them at once."""
    pace = None
    for entry in front:
        pace, before = pace or Pace(context), entry.edits
        if pace.has_room(ended=not entry.active):
            yield entry
        elif not entry.active:
            return  # or a later entry of its pull request could be told first
        if entry.edits != before:
            pace = None  # other queues write meanwhile, so it is counted afresh


def _front(entries: Sequence[EntryRow], places: Mapping[int, Place]) -> set[int]:
    """The pull requests that have landed or are being tested, and the first few that wait.

    All of one's entries go together, or the check run of an earlier one could come last, and hide the present one's.
    """
    near = [number for number, place in places.items() if place.standing is not Standing.FAR_BACK]
    waiting = [entry.number for entry in entries if entry.state == EntryState.WAITING]
    landed = [entry.number for entry in entries if entry.state == EntryState.LANDED]
    return {*landed, *near[: pacing.FRONT], *waiting[: pacing.FRONT]}


def _is_urgent(entry: EntryRow) -> bool:
    """It has ended, and its check run has yet to say so."""
    return not entry.active and bool(entry.check_run)


def _rank(entry: EntryRow) -> tuple[bool, ...]:
    """Whoever withdrew a change knows of it, so the ejected come first. A first check run goes before an edit."""
    withdrawn = _is_urgent(entry) and entry.state == EntryState.WITHDRAWN
    return entry.active, not _is_urgent(entry), withdrawn, entry.active and bool(entry.check_run)


def _paced(context: Context, back: Sequence[EntryRow]) -> Iterator[EntryRow]:
    pace = None
    for entry in back:
        pace, before = pace or Pace(context), entry.edits
        if not pace.allows(urgent=_is_urgent(entry)):
            context.wake(context.clock() + pacing.REST)
            return
        yield entry
        if entry.edits != before:
            pace.spend((entry.edits - before) * (2 if entry.state == EntryState.EJECTED else 1))  # with its comment
            pace = None
