"""Reading branches, their rules and their files."""

from base64 import b64decode
from urllib.parse import quote

from pydantic import BaseModel, model_validator

from mergebot.config import ConfigError
from mergebot.github import wire
from mergebot.github.branch_rules import read_branch_rules
from mergebot.github.errors import Refused, Unavailable
from mergebot.github.protection import Branch, read_rules
from mergebot.github.repo.client import RepoClient, quoted
from mergebot.planning.facts import (
    BranchRule,
    Push,
    Rules,
)


class _Content(BaseModel):
    content: str = ""
    encoding: str = ""

    @model_validator(mode="before")
    @classmethod
    def _a_folder_has_none(cls, answer: object) -> object:
        return {} if isinstance(answer, list) else answer


class Branches(RepoClient):
    def is_empty(self) -> bool:
        return not wire.parse(list[wire.Named], self._http.get(f"{self._root}/branches", {"per_page": 1}))

    def branch(self, name: str) -> Branch | None:
        found = self._find(Branch, f"/branches/{quoted(name)}")
        return found if found and found.name == name else None  # a renamed branch redirects

    def renamed_to(self, branch: str) -> str | None:
        found = self._find(Branch, f"/branches/{quoted(branch)}")
        return found.name if found and found.name != branch else None

    def bases_of_labelled(self) -> set[str]:
        """Of the open pull requests that changed last, the bases of those that have any label."""
        latest = self._http.get(f"{self._root}/pulls", {"state": "open", "sort": "updated", "direction": "desc"})
        return {pull.base for pull in wire.parse(list[wire.ListedPull], latest) if pull.labels}

    def rules(self, name: str, branch: Branch) -> Rules:
        rules = read_rules(self._http, self._root, quoted(name), branch, self.app_id)
        self._pinned |= {check.name.casefold() for check in rules.required_checks if check.app_id}
        return rules

    def branch_rules(self, name: str, *, classic: bool = True) -> list[BranchRule]:
        return read_branch_rules(self._http, self.facts.full_name, name, self.app_id, classic=classic)

    def file(self, commit: str, path: str) -> bytes | None:
        """None only if the commit has no such file. GitHub also answers 404 for a commit that it cannot find yet."""
        try:
            found = wire.parse(_Content, self._http.get(f"{self._root}/contents/{quote(path)}", {"ref": commit}))
        except Refused as refusal:
            if refusal.status != 404:
                raise
            if "No commit found" in refusal.message:
                raise Unavailable(f"GitHub's API cannot find {commit}") from refusal
            return None
        if found.encoding == "none":  # above 1 MB, the content is given as empty
            raise ConfigError(f"{path}: the file is too large")
        return b64decode(found.content)

    def pushes(self, name: str, *, only_forced: bool = False) -> list[Push]:
        """The last hundred to this branch, newest first."""
        kind = {"activity_type": "force_push"} if only_forced else {}
        found = self._find(list[wire.Activity], "/activity", {"ref": f"refs/heads/{name}", "per_page": 100, **kind})
        return [activity.fact() for activity in found or []]
