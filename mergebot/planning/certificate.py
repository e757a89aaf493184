"""The certificate of a landing: what anyone with a clone needs in order to check it."""

from pydantic import BaseModel, ConfigDict

from mergebot.planning.facts import RequiredCheck
from mergebot.planning.model import Method

# It rises whenever a release computes other digests for the same tree. The audit must then keep the old way too.
FORMAT = 1


class Proof(BaseModel):
    model_config = ConfigDict(frozen=True)

    job: str
    digest: str
    run: str  # the address of the CI run
    commit: str  # the commit that it tested
    at: float


class Certificate(BaseModel):
    """Stored as JSON, in the database and as a git note. Fields may be added, but none may change."""

    model_config = ConfigDict(frozen=True)

    format: int = FORMAT
    repository: int
    base: str
    pull_request: int
    head: str
    authorised_by: str
    method: Method
    at: float  # when the landing rule was applied
    parent: str  # the base's tip before the landing
    tree: str  # the tree that was proven
    commit: str = ""  # the base's tip after it
    intermediate: tuple[str, ...] = ()  # the inner commits of a rebase, whose own trees were not tested
    required_checks: tuple[RequiredCheck, ...] = ()  # the jobs, where the config names none
    jobs: tuple[Proof, ...] = ()

    def as_note(self) -> str:
        return self.model_dump_json(indent=1) + "\n"
