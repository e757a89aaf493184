"""What an owner does to the App's installations. GitHub offers these on its pages, so here they are methods."""

from typing import Any

from mergebot.testing.sandbox.accounts import Installation
from mergebot.testing.sandbox.errors import SandboxError
from mergebot.testing.sandbox.hub import Hub
from mergebot.testing.sandbox.model import Json, Repo
from mergebot.testing.sandbox.shapes import accounts


class Installations:
    def __init__(self, hub: Hub) -> None:
        self._hub = hub

    def add_organization(self, login: str, *, installed: bool = True) -> None:
        """Another owner that repositories can be transferred to."""
        with self._hub.lock:
            self._hub.add_account(login, "Organization")
        if installed:
            self.install(login)

    def install(self, owner: str) -> None:
        """Each time, the installation has a new id."""
        with self._hub.lock:
            account = self._hub.accounts.get(owner.lower())
            if account is None or account in self._hub.installations:
                raise SandboxError(f"{owner} is no account, or has the App already.")
            self._hub.installations[account] = made = Installation(self._hub.next_id(), account)
            _announce(self._hub, made, "installation", action="created")

    def uninstall(self, owner: str) -> None:
        with self._hub.lock:
            gone = self._hub.installations.pop(self._of(owner).account)
            self._hub.tokens = {token: one for token, one in self._hub.tokens.items() if one.installation is not gone}
            _announce(self._hub, gone, "installation", action="deleted")

    def set_suspended(self, owner: str, suspended: bool) -> None:
        with self._hub.lock:
            installation = self._of(owner)
            installation.suspended_at = self._hub.clock() if suspended else None
            _announce(self._hub, installation, "installation", action="suspend" if suspended else "unsuspend")

    def set_selected(self, full_name: str, selected: bool) -> None:
        """Take a repository out of its owner's installation, or put it back."""
        with self._hub.lock:
            repo = self._hub.repo(full_name)
            installation = self._of(repo.owner.login)
            installation.left_out = installation.left_out - {repo.id} if selected else installation.left_out | {repo.id}
            announce_selection(self._hub, installation, repo, "added" if selected else "removed")

    def _of(self, owner: str) -> Installation:
        for account, installation in self._hub.installations.items():
            if account.login.lower() == owner.lower():
                return installation
        raise SandboxError(f"The App is not installed on {owner}.")


def announce_selection(hub: Hub, installation: Installation, repo: Repo, action: str) -> None:
    brief = {**accounts.identity("R", repo.id), "name": repo.name, "full_name": repo.full_name, "private": True}
    lists: Json = {"repositories_added": [], "repositories_removed": [], f"repositories_{action}": [brief]}
    selection = "selected" if installation.left_out else "all"
    _announce(hub, installation, "installation_repositories", action=action, repository_selection=selection, **lists)


def _announce(hub: Hub, installation: Installation, event: str, **payload: Any) -> None:
    """Every App is sent these, and they have no `repository` [spec]."""
    context = {"installation": accounts.installation(hub, installation), "sender": accounts.user(hub, hub.admin)}
    hub.webhooks.emit(event, context | payload)
