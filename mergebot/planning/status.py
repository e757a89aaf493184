"""What the bot says on a pull request."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from mergebot.planning.certificate import Certificate, Proof
from mergebot.planning.orders import Kind, actions
from mergebot.planning.reasons import Wait
from mergebot.planning.scheduler import Place, Standing
from mergebot.planning.text import abbreviated, clipped, code, counted, date_and_time, link, listed, time_of_day

_MOST_PROOFS = 80
"""Jobs that the check run of a landed pull request lists. The certificate has the rest."""


@dataclass(frozen=True)
class Status:
    """The content of the `mergebot` check run. A change of position alone is not worth a write."""

    title: str
    summary: str
    conclusion: str | None = None
    outlook: str = ""  # shown too, but never a reason to write
    buttons: tuple[Kind, ...] = ()  # they change only when the words do
    pause: int = 0  # the order whose pause its Resume button lifts. Two pauses can have the same words

    @property
    def fingerprint(self) -> str:
        shown = (self.title, self.summary, self.conclusion, *filter(None, [self.pause]))
        return hashlib.sha256(repr(shown).encode()).hexdigest()[:16]

    @property
    def text(self) -> str:
        return clipped(f"{self.summary}\n\n{self.outlook}".strip())

    def fields(self) -> dict[str, object]:
        state = {"status": "completed", "conclusion": self.conclusion} if self.conclusion else {"status": "in_progress"}
        output = {"title": self.title, "summary": self.text}
        return {**state, "output": output, "actions": actions(self.buttons, self.pause)}


def with_doubts(status: Status, doubts: Mapping[str, str]) -> Status:
    """`doubts` describes, by key, the writes whose outcome has stayed unknown."""
    if not doubts:
        return status
    lines = "".join(f"\n- {code(what)}, with the key {code(key)}" for key, what in sorted(doubts.items())[:20])
    note = (
        "**Uncertain.** GitHub has not shown whether these requests of mergebot's took effect. It keeps looking, and "
        "needs nothing from you. If this lasts, whoever runs mergebot can settle one with `mergebot resolve`."
    )
    return replace(status, summary=f"{status.summary}\n\n{note}\n{lines}")


def with_note(status: Status, note: str) -> Status:
    return replace(status, summary=f"{status.summary}\n\n{note}") if note else status


def first_flakes(flakes: Sequence[tuple[str, str | None]], url: str) -> str:
    """Each is a job, with one of its tests or none."""
    jobs, tests = dict.fromkeys(job for job, _ in flakes), [test for _, test in flakes if test]
    what = f"{listed(tests, 5)} in {listed(jobs, 5)}" if tests else listed(jobs, 5)
    return (
        f"**Newly flaky.** With this change, {what} went both red and green on the same code. "
        f"That had not been seen before, so the change may be the cause. {link('See the run.', url[:500])}"
    ).strip()


def waiting(head: str, reason: str, *, follows: bool) -> Status:
    """It has the label, but cannot join the queue yet. It joins at the back once it can.

    `follows` says that its label stays through a push.
    """
    push = "" if follows else f" The label is for commit {abbreviated(head)} only: after a push, add it again."
    return Status("Waiting", f"{reason}\n\nIt joins the queue by itself once that is settled.{push}")


def queued(head: str, base: str, actor: str, place: Place | None, now: float, *, build_url: str = "") -> Status:
    """It is in the queue. It is being tested, or waits for a runner or for a change ahead of it."""
    labelled = f"Commit {abbreviated(head)}, labelled by {code(actor)},"
    parts = [f"{labelled} is in the queue for {code(base)}. It lands by itself once it has passed CI there."]
    if place and place.standing is Standing.BASE_FAILS:
        parts.append(
            f"{listed(place.base_fails)} fails on {code(base)} itself, so this change is not to blame. "
            "It waits for a fix, which can be queued like any change."
        )
    if place and place.standing is Standing.CONFLICTS:
        return Status("Queued", f"{labelled} is in the queue for {code(base)}. {place.reason}")
    parts += filter(None, [link("See its build.", build_url)])
    return Status("Queued", "\n\n".join(parts), outlook=f"At {time_of_day(now)}: {place.outlook(now)}" if place else "")


def held(status: Status, hold: str, *, paused: bool) -> Status:
    """It is queued and tested, but a pause or a freeze stops landings."""
    until = "someone with write access resumes the queue, as with `/mergebot resume`" if paused else "the freeze ends"
    summary = f"{hold}\n\nIt keeps its place and is still tested, but cannot land until {until}.\n\n{status.summary}"
    return replace(status, title="Paused" if paused else "Frozen", summary=summary, outlook="")


def of_an_idle_hotfix(label: str, *, frozen: bool) -> str:
    """Why the hotfix label does nothing."""
    if frozen:
        return f"The label {code(label)} does not count, as whoever added it is not a person with write access."
    return (
        f"The label {code(label)} does nothing now: it only lets a change land while its branch is frozen. "
        "To go ahead of others, someone with write access can comment `/mergebot prioritise`."
    )


def cleared(head: str) -> Status:
    """It has passed, and is being merged. This shows only where the branch requires the bot's own check.

    That check must be green before GitHub will merge.
    """
    return Status("Landing", f"Commit {abbreviated(head)} has passed CI in the queue, and is being merged.", "success")


def ejected(reason: str, url: str) -> Status:
    """It was ejected, and its label was taken off. A comment gives the reason and the next step."""
    return Status("Removed from the queue", f"{reason} {link('See the details.', url)}".strip(), "failure")


def with_next_step(status: Status, step: str) -> Status:
    return with_note(status, step and f"**Next:** {step}")


def withdrawn(reason: str) -> Status:
    """Someone dequeued it, removed the label, or closed or merged it."""
    return Status("Taken out of the queue", reason, "cancelled")  # GitHub would count `neutral` as a pass


def landed(certificate: Certificate, number: int | None = None) -> Status:
    """It is merged. The summary lists each job, with the CI run that proved it.

    `number` says which member of a batch is being told.
    """
    own = {member.pull_request: member.commit for member in certificate.members}.get(number or 0, certificate.commit)
    lines = [f"Landed on {code(certificate.base)} as {abbreviated(own)}.{_batch_note(certificate, number, own)}", ""]
    if certificate.members and not certificate.commit:
        return Status("Landed", lines[0], "success")
    if not certificate.jobs:
        return Status("Landed", f"{lines[0]} It changes nothing that CI reads, so it needed no build.", "success")
    proofs = sorted(certificate.jobs, key=lambda proof: not proof.waived)[:_MOST_PROOFS]
    lines += ["These are the CI jobs that it could affect:", ""]
    lines += [f"- {code(proof.job, limit=100)}: {_outcome(proof)}" for proof in proofs]
    if (more := len(certificate.jobs) - _MOST_PROOFS) > 0:
        lines.append(f"- and {more} more, in the certificate that is this commit's git note")
    if certificate.intermediate:
        lines += ["", f"{counted(len(certificate.intermediate), 'intermediate commit')} had no build."]
    lines += ["", "<details><summary>For an audit</summary>", ""]
    lines += [f"The proof is for {certificate.commit}. A job's digest is a hash of all that it read.", ""]
    lines += [f"- {code(proof.job, limit=100)} on digest `{proof.digest}`" for proof in proofs]
    return Status("Landed", "\n".join([*lines, "", "</details>"]), "success")


def _outcome(proof: Proof) -> str:
    if not proof.waived:
        where = f" in the CI of #{proof.own_run.pull_request} itself" if proof.own_run else ""
        return (link("passed", proof.run[:500]) or "passed") + where
    tests = proof.waived.tests
    more = f" and {len(tests) - 1} more" if len(tests) > 1 else ""
    what = f"{code(tests[0], limit=100)}{more}" if tests else "the job"
    failed = link("failed", proof.run[:300]) or "failed"
    return f"{failed}, and **waived** by the quarantine of {what} until {date_and_time(proof.waived.until)}"


def _batch_note(certificate: Certificate, number: int | None, own: str) -> str:
    if not certificate.members:
        return ""
    others = ", ".join(f"#{member.pull_request}" for member in certificate.members if member.pull_request != number)
    note = f" It landed in a batch with {others}." if others else " The rest of its batch did not land with it."
    if own != certificate.commit:
        last = f"commit, {abbreviated(certificate.commit)}" if certificate.commit else "commit, which has yet to land"
        note += f" Its own commit was not tested by itself: CI ran on the batch's last {last}."
    if certificate.passed_over:
        note += " GitHub merged the batch one change at a time."
    return note


def config_notice(base: str, tip: str, error: str) -> Status:
    """This is a second check run, `mergebot config`, which says that the base's config cannot be read.

    It is neutral, since the pull request is not to blame and the notice outlives the repair.
    """
    when = f"This pull request is not to blame. That is how {code(base)} stood at commit {abbreviated(tip)}."
    return Status("The config is broken", f"{Wait.BROKEN_CONFIG(error=error)}\n\n{when}", "neutral")


def landed_unproven(reason: str) -> Status:
    """It is merged, but the base now holds a tree that did not pass CI. Someone should check the base."""
    return Status("Landed without proof", reason, "failure")
