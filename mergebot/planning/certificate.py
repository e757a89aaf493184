"""The certificate of a landing: what anyone with a clone needs in order to check it.

- The audit judges a certificate by the rules of its own format. One of a later format than it knows is `unproven`.
- Format 1 had no fallback jobs, so a landing whose `jobs` is empty may have changed files that were not ignored. It
  also let `ignore` or a package hide other CI systems' files, and did not see one module of a Go workspace raise
  another's dependency.
- Format 2 closes those gaps.
"""

from pydantic import BaseModel, ConfigDict

from mergebot.planning.facts import RequiredCheck
from mergebot.planning.model import Evidence, Exemption, Method, OwnRun

# It rises whenever a release computes other digests or footprints for the same trees. `Surveyor` keeps each old way
# for the audit. It is no part of a digest, so evidence outlives a rise wherever a job reads what it read before.
FORMAT = 2


class Proof(BaseModel):
    model_config = ConfigDict(frozen=True)

    job: str  # the job's name
    digest: str  # its digest on the tree that landed
    run: str  # the address of the CI run
    commit: str  # the commit that it tested. For a pull request's own run, that is the head
    at: float  # when it passed, which its `expires` counts from
    waived: Exemption | None = None  # null, or the waiver if the job failed under quarantine
    own_run: OwnRun | None = None  # null, or the pull request whose own run proved it in place of a build

    @classmethod
    def of(cls, found: Evidence) -> "Proof":
        return cls(
            job=found.job,
            digest=found.digest,
            run=found.run,
            commit=found.commit,
            at=found.at,
            waived=found.exemption,
            own_run=found.own_run,
        )


class GateWaiver(BaseModel):
    """A maintainer let one head pass the gate without verification."""

    model_config = ConfigDict(frozen=True)

    by: str  # the maintainer who waived verification
    reason: str  # what they wrote
    comment: int  # the id of the comment that said so


class Clearance(BaseModel):
    """What let a change to the control plane pass the gate."""

    model_config = ConfigDict(frozen=True)

    approved_by: str = ""  # who approved the head
    solo: bool = False  # whether the label stood for the approval
    waiver: GateWaiver | None = None  # null, or the waiver of verification


class Member(BaseModel):
    """One change of a batch."""

    model_config = ConfigDict(frozen=True)

    pull_request: int  # its number
    head: str  # its commit that was proven
    authorised_by: str  # who labelled it
    pushed_by: tuple[str, ...] = ()  # the writers who pushed after that person's label
    commit: str = ""  # the base's tip once this member had landed
    intermediate: tuple[str, ...] = ()  # its earlier commits, if it was rebased
    gate: Clearance | None = None  # null, or what let it pass the gate
    method: Method | None = None  # how it landed. In older certificates it is null, and the batch's applies


class Certificate(BaseModel):
    """Stored as JSON, in the database and as a git note. Fields may be added, but none may change."""

    model_config = ConfigDict(frozen=True)

    format: int = FORMAT  # the version of the rules by which its digests were computed
    repository: int  # the repository's id on GitHub
    base: str  # the branch
    pull_request: int  # the pull request's number
    head: str  # its commit that was proven
    authorised_by: str  # who labelled it
    pushed_by: tuple[str, ...] = ()  # the writers who pushed after that label, under `merge-when-ready`
    method: Method  # `merge`, `squash` or `rebase`
    at: float  # when the landing rule was applied
    parent: str  # the base's tip before the landing
    tree: str  # the tree that was proven
    commit: str = ""  # the base's tip after the landing
    intermediate: tuple[str, ...] = ()  # the inner commits of a rebase or a batch, whose own trees were not tested
    required_checks: tuple[RequiredCheck, ...] = ()
    """The base's required checks, which are the jobs if the config names none."""
    jobs: tuple[Proof, ...] = ()  # the proof for each job whose digest changed
    widened: tuple[str, ...] = ()
    """The jobs that had missed an input. The digest of each is the SHA-256 of its usual digest, a space and the tree's
    id."""
    members: tuple[Member, ...] = ()  # for a batch, its changes in order. The fields about one are then the last's
    passed_over: bool = False  # whether a batch went through the merge API, so that the base held untested trees
    gate: Clearance | None = None  # null, or what let a change to the control plane pass the gate

    def method_of(self, number: int) -> Method:
        own = (one.method for one in reversed(self.members) if one.pull_request == number)
        return next(own, None) or self.method

    def with_member_at(self, number: int, commit: str, intermediate: tuple[str, ...] = ()) -> "Certificate":
        place = {"commit": commit, "intermediate": intermediate}
        members = [
            one.model_copy(update=place) if one.pull_request == number and not one.commit else one
            for one in self.members
        ]
        return self.model_copy(update={"members": tuple(members)})

    def as_note(self) -> str:
        return self.model_dump_json(indent=1) + "\n"
