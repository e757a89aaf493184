"""What the bot says on a pull request."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from mergebot.planning.certificate import Certificate, Proof
from mergebot.planning.orders import Kind, actions
from mergebot.planning.reasons import Wait
from mergebot.planning.scheduler import Place, Standing
from mergebot.planning.text import clipped, code, counted, date_and_time, link, listed, time_of_day

_MOST_PROOFS = 80  # a check run's summary holds 65,535 characters


@dataclass(frozen=True)
class Status:
    """The content of the `mergebot` check run. A change of position alone is not worth a write."""

    title: str
    summary: str
    conclusion: str | None = None
    outlook: str = ""  # shown too, but never a reason to write
    buttons: tuple[Kind, ...] = ()  # they follow from the title

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(repr((self.title, self.summary, self.conclusion)).encode()).hexdigest()[:16]

    @property
    def text(self) -> str:
        return clipped(f"{self.summary}\n\n{self.outlook}".strip())

    def fields(self) -> dict[str, object]:
        state = {"status": "completed", "conclusion": self.conclusion} if self.conclusion else {"status": "in_progress"}
        return {**state, "output": {"title": self.title, "summary": self.text}, "actions": actions(self.buttons)}


def with_doubts(status: Status, doubts: Mapping[str, str]) -> Status:
    """`doubts` describes, by key, the writes whose outcome has stayed unknown."""
    if not doubts:
        return status
    lines = "".join(f"\n- {code(what)}, with the key {code(key)}" for key, what in sorted(doubts.items())[:20])
    note = "**Uncertain.** GitHub has not shown whether these took effect. The bot keeps looking, and an operator can "
    return replace(status, summary=f"{status.summary}\n\n{note}settle one with `mergebot resolve`.\n{lines}")


def with_note(status: Status, note: str) -> Status:
    return replace(status, summary=f"{status.summary}\n\n{note}") if note else status


def first_flakes(flakes: Sequence[tuple[str, str | None]], url: str) -> str:
    """Each is a job, with one of its tests or none."""
    jobs, tests = dict.fromkeys(job for job, _ in flakes), [test for _, test in flakes if test]
    what = f"{listed(tests, 5)} in {listed(jobs, 5)}" if tests else listed(jobs, 5)
    return (
        f"**Newly flaky.** With this change, {what} went both red and green on the same inputs. "
        f"That had not been seen before, so the change may be the cause. {link('See the run.', url[:500])}"
    ).strip()


def waiting(head: str, reason: str) -> Status:
    return Status("Waiting", f"{reason}\n\nCommit {head} joins the queue by itself once that is settled.")


def queued(head: str, base: str, actor: str, place: Place | None, now: float) -> Status:
    summary = f"Commit {head}, labelled by {code(actor)}, lands on {code(base)} once its jobs pass."
    if place and place.standing is Standing.BASE_FAILS:
        summary += (
            f"\n\n{listed(place.base_fails)} fails on {code(base)} itself, so this change is not to blame. "
            "It waits for a fix, which can be queued like any change."
        )
    return Status("Queued", summary, outlook=f"At {time_of_day(now)}: {place.outlook(now)}" if place else "")


def cleared(head: str) -> Status:
    """For a branch that requires the bot's own check, which must be green before GitHub will merge."""
    return Status("Landing", f"Every job has passed for commit {head}.", "success")


def ejected(reason: str, url: str, label: str) -> Status:
    details = link("See the details.", url)
    advice = f"Add the label {code(label)} again to queue it anew."
    return Status("Removed from the queue", f"{reason} {details}".strip() + f"\n\n{advice}", "failure")


def withdrawn(reason: str) -> Status:
    return Status("Taken out of the queue", reason, "cancelled")  # GitHub would count `neutral` as a pass


def landed(certificate: Certificate, number: int | None = None) -> Status:
    """`number` says which member of a batch is being told."""
    own = {member.pull_request: member.commit for member in certificate.members}.get(number or 0, certificate.commit)
    lines = [f"Landed on {code(certificate.base)} as {own}.{_batch_note(certificate, number, own)}", ""]
    if certificate.members and not certificate.commit:
        return Status("Landed", lines[0], "success")
    lines += [
        f"- {code(proof.job, limit=100)} on digest `{proof.digest}`: {_outcome(proof)}"
        for proof in sorted(certificate.jobs, key=lambda proof: not proof.waived)[:_MOST_PROOFS]
    ] or ["It changes nothing that any job reads."]
    if (more := len(certificate.jobs) - _MOST_PROOFS) > 0:
        lines.append(f"- and {more} more, in the certificate that is this commit's git note")
    if certificate.intermediate:
        lines += ["", f"{counted(len(certificate.intermediate), 'intermediate commit')} had no build."]
    return Status("Landed", "\n".join(lines), "success")


def _outcome(proof: Proof) -> str:
    if not proof.waived:
        where = f" in the own run of #{proof.own_run.pull_request}" if proof.own_run else ""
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
        proven = f"The proof is for {certificate.commit}" if certificate.commit else "The proof follows with the batch"
        note += f" Its own commit is intermediate: that tree was not tested. {proven}."
    if certificate.passed_over:
        note += " The batch went through the merge API, one change at a time."
    return note


def config_notice(base: str, tip: str, error: str) -> Status:
    """Neutral, since the pull request is not to blame and the notice outlives the repair."""
    return Status("The config is broken", f"As of {tip} on {code(base)}: {Wait.BROKEN_CONFIG(error=error)}", "neutral")


def landed_unproven(reason: str) -> Status:
    return Status("Landed without proof", reason, "failure")
