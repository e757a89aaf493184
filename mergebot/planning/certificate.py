"""The certificate of a landing: what anyone with a clone needs in order to check it."""

from pydantic import BaseModel, ConfigDict

from mergebot.planning.facts import RequiredCheck
from mergebot.planning.model import Evidence, Exemption, Method, OwnRun

# It rises whenever a release computes other digests or footprints for the same trees. `Surveyor` keeps each old way
# for the audit. It is no part of a digest, so evidence outlives a rise wherever a job reads what it read before.
FORMAT = 2


class Proof(BaseModel):
    model_config = ConfigDict(frozen=True)

    job: str
    digest: str
    run: str  # the address of the CI run
    commit: str  # the commit that it tested
    at: float
    waived: Exemption | None = None  # the job failed, under quarantine
    own_run: OwnRun | None = None  # it passed on a pull request, whose head is `commit`, and not on a build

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

    by: str
    reason: str
    comment: int  # the id of the comment that said so


class Clearance(BaseModel):
    """What let a change to the control plane pass the gate."""

    model_config = ConfigDict(frozen=True)

    approved_by: str = ""
    solo: bool = False  # the label stood for the approval
    waiver: GateWaiver | None = None


class Member(BaseModel):
    """One change of a batch."""

    model_config = ConfigDict(frozen=True)

    pull_request: int
    head: str
    authorised_by: str
    pushed_by: tuple[str, ...] = ()  # the writers who pushed after that person's label
    commit: str = ""  # where it left the base
    intermediate: tuple[str, ...] = ()  # its earlier commits, if it was rebased
    gate: Clearance | None = None
    method: Method | None = None  # older certificates have only the batch's


class Certificate(BaseModel):
    """Stored as JSON, in the database and as a git note. Fields may be added, but none may change."""

    model_config = ConfigDict(frozen=True)

    format: int = FORMAT
    repository: int
    base: str
    pull_request: int
    head: str
    authorised_by: str
    pushed_by: tuple[str, ...] = ()  # the writers who pushed after that person's label
    method: Method
    at: float  # when the landing rule was applied
    parent: str  # the base's tip before the landing
    tree: str  # the tree that was proven
    commit: str = ""  # the base's tip after it
    intermediate: tuple[str, ...] = ()  # the inner commits of a rebase or a batch, whose own trees were not tested
    required_checks: tuple[RequiredCheck, ...] = ()  # the jobs, where the config names none
    jobs: tuple[Proof, ...] = ()
    widened: tuple[str, ...] = ()  # the jobs that had missed an input, and so read the whole tree
    members: tuple[Member, ...] = ()  # of a batch, in order; the fields about one pull request are the last's
    passed_over: bool = False  # the batch went through the merge API, so the base did point at untested trees
    gate: Clearance | None = None  # if `head` changed the control plane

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
