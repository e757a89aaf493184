"""Checking a branch's certificates against its history, with nothing but a clone."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cache, partial

from pydantic import ValidationError

from mergebot.config.policy import quarantine_of
from mergebot.footprint import Surveyor
from mergebot.git import Commit, Git
from mergebot.git.base_config import BaseConfig
from mergebot.git.repository import read_objects
from mergebot.planning.certificate import FORMAT, Certificate
from mergebot.planning.model import Evidence, Method, Quarantine, Survey
from mergebot.planning.rule import exemption, footprint, proof, widened


class Verdict(StrEnum):
    PROVEN = "proven"  # its certificate has unexpired evidence for each digest that it changed
    INTERMEDIATE = "intermediate"  # it is an inner commit of a proven rebase or batch
    UNPROVEN = "unproven"  # it has no certificate, or one that does not hold


@dataclass(frozen=True)
class Finding:
    commit: str  # the commit
    verdict: Verdict  # one of the verdicts below
    reason: str = ""  # why it is unproven, or empty
    certificate: Certificate | None = None  # its certificate if it is proven, or else null


class Audit:
    def __init__(self, git: Git) -> None:
        self._git = git
        self._surveyor = cache(partial(Surveyor, git.read_object, partial(read_objects, git)))  # one for each format
        # A branch shares its early history with the one that it was cut from, so every base's notes are read.
        self._notes: dict[str, str] = {}
        for ref in git.run("for-each-ref", "--format=%(objectname)", "refs/notes/landings/").split():
            for line in git.run("ls-tree", "-r", "--format=%(objectname) %(path)", ref).splitlines():
                blob, _, path = line.partition(" ")
                self._notes[path.replace("/", "")] = blob

    def findings(self, tip: str, since: str | None, progress: Callable[[int, int], None]) -> Iterator[Finding]:
        """A finding for each commit that the branch has pointed at, newest first.

        Without `since`, history before the first certificate is taken to predate mergebot.
        """
        history = self._git.run("rev-list", "--first-parent", tip, *([f"^{since}"] if since else [])).split()
        certified = [index for index, commit in enumerate(history) if commit in self._notes]
        last = len(history) - 1 if since or not certified else certified[-1]
        index = 0
        while index <= last:
            progress(index, last + 1)
            finding = self._check(self._git.commit(history[index]))
            inner = finding.certificate.intermediate if finding.certificate else ()
            yield finding
            yield from _inner_findings(finding.certificate) if finding.certificate else ()
            index += 1 + len(inner)

    def _check(self, commit: Commit) -> Finding:
        if commit.sha not in self._notes:
            return Finding(commit.sha, Verdict.UNPROVEN, "it has no certificate")
        try:
            certificate = Certificate.model_validate_json(self._git.read_object(self._notes[commit.sha]))
        except ValidationError:
            return Finding(commit.sha, Verdict.UNPROVEN, "its certificate cannot be read")
        if fault := self._fault(commit, certificate):
            return Finding(commit.sha, Verdict.UNPROVEN, fault)
        return Finding(commit.sha, Verdict.PROVEN, certificate=certificate)

    def _fault(self, commit: Commit, certificate: Certificate) -> str:
        if certificate.format > FORMAT:
            return "its certificate needs a newer mergebot"
        if (certificate.commit, certificate.tree) != (commit.sha, commit.tree):
            return "its certificate is for another commit"
        parent = self._parent(commit, certificate.intermediate)
        if parent is None or not self._accounts_for(certificate, parent):
            return "the commits before it are not those in its certificate, or are missing from this clone"
        configs, required = BaseConfig(self._git, parent.sha), certificate.required_checks
        if certificate.passed_over and not configs.config.batches.through_merge_api:
            return "its batch passed over untested trees, which the config did not allow"
        surveyor = self._surveyor(format=certificate.format)
        before = surveyor.survey(parent.tree, configs.config, required)
        after = surveyor.survey(commit.tree, configs.governing(commit.tree, required), required)
        before, after = widened(before, certificate.widened), widened(after, certificate.widened)
        if not after.jobs:
            return "no job tested it"
        if unwaived := _unwaived(certificate, after, quarantine_of(configs.config)):
            return f"it waives a failure of {', '.join(unwaived)}, which the config did not have in quarantine"
        evidence = {
            one.digest: Evidence(one.job, one.digest, True, one.run, one.commit, one.at) for one in certificate.jobs
        }
        lacking = [
            job
            for job, digest in sorted(footprint(before, after).items())
            if not proof(after.jobs[job], digest, evidence, certificate.at)
        ]
        return f"its certificate has no evidence for this digest of {', '.join(lacking)}" if lacking else ""

    def _accounts_for(self, certificate: Certificate, parent: Commit) -> bool:
        """Whether a rebase or a batch explains the inner commits."""
        if not certificate.members:
            return not certificate.intermediate or certificate.method is Method.REBASE
        chain, claimed = [*certificate.intermediate, certificate.commit], _claimed(certificate)
        if parent.sha != certificate.parent:
            return False
        if certificate.passed_over:  # anyone can push between two merges
            return claimed == [commit for commit in chain if commit in claimed]
        merged = [self._git.commit(commit).parents[1:] for commit in chain]
        return claimed == chain and merged == [(member.head,) for member in certificate.members]

    def _parent(self, commit: Commit, intermediate: Sequence[str]) -> Commit | None:
        """Where the base was before the landing."""
        for expected in (*reversed(intermediate), None):
            if not commit.parents or expected not in (None, commit.parents[0]) or not self._git.find(commit.parents[0]):
                return None
            commit = self._git.commit(commit.parents[0])
        return commit


def _unwaived(certificate: Certificate, tree: Survey, quarantine: Sequence[Quarantine]) -> list[str]:
    """The jobs whose waivers the config does not bear out. A digest says which job a proof is for."""
    waived = {one.digest: one.waived for one in certificate.jobs if one.waived}
    return [
        job
        for job, digest in sorted([*tree.digests.items(), *(tree.fallback.digests.items() if tree.fallback else ())])
        if digest in waived and not exemption(job, waived[digest].tests, quarantine, certificate.at)
    ]


def _claimed(certificate: Certificate) -> list[str]:
    return [commit for member in certificate.members for commit in (*member.intermediate, member.commit)]


def _inner_findings(certificate: Certificate) -> Iterator[Finding]:
    """A push by hand does not become part of a batch by falling between two of its members."""
    claimed = _claimed(certificate) or certificate.intermediate
    for commit in reversed(certificate.intermediate):
        if commit in claimed:
            yield Finding(commit, Verdict.INTERMEDIATE)
        else:
            yield Finding(commit, Verdict.UNPROVEN, "it has no certificate, and is no member of the batch around it")
