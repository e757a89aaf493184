"""Users, Apps and installations, and the scalars that every shape uses."""

import time
from functools import lru_cache
from urllib.parse import quote

from mergebot.testing.sandbox.accounts import Account, App, Installation
from mergebot.testing.sandbox.hub import Hub
from mergebot.testing.sandbox.model import Json

# Each event that the App subscribes to, and the permission that it needs to receive it [docs].
EVENTS = {
    "branch_protection_rule": "administration",
    "check_run": "checks",
    "check_suite": "checks",
    "issue_comment": "issues",
    "pull_request": "pull_requests",
    "pull_request_review": "pull_requests",
    "pull_request_review_thread": "pull_requests",
    "push": "contents",
    "repository": "metadata",
    "repository_ruleset": "administration",
    "status": "statuses",
    "workflow_run": "actions",
}
_USER_LINKS = ("followers", "following", "gists", "starred", "subscriptions", "repos", "events", "received_events")


@lru_cache(1024)
def timestamp(at: float | None) -> str | None:
    return None if at is None else time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(at))


def identity(prefix: str, number: int) -> Json:
    return {"id": number, "node_id": f"{prefix}_{number}"}


def user(hub: Hub, account: Account) -> Json:
    url = f"{hub.api_url}/users/{quote(account.login)}"
    # An App's logo is found by the App's id. With none, it has its owner's picture [seen in Octokit's payloads].
    apps = (app for app in hub.apps.values() if app.bot == account)
    picture = next((f"in/{app.id}" if app.has_logo else f"u/{hub.organization.id}" for app in apps), f"u/{account.id}")
    return {
        "login": account.login,
        **identity("U", account.id),
        "type": account.type,
        "site_admin": False,
        "avatar_url": f"{hub.web_url}/avatars/{picture}?v=4",
        "gravatar_id": "",
        "url": url,
        "html_url": f"{hub.web_url}/{quote(account.login)}",
        "organizations_url": f"{url}/orgs",
        **{f"{link}_url": f"{url}/{link}" for link in _USER_LINKS},
    }


def profile(hub: Hub, account: Account) -> Json:
    return {
        **user(hub, account),
        **dict.fromkeys(("name", "company", "blog", "location", "email", "hireable", "bio")),
        **dict.fromkeys(("public_repos", "public_gists", "followers", "following"), 0),
        **dict.fromkeys(("created_at", "updated_at"), timestamp(hub.created_at)),
    }


def integration(hub: Hub, app: App) -> Json:
    return {
        **identity("A", app.id),
        **_grant(hub, app),
        "slug": app.slug,
        "client_id": app.client_id,
        "name": "GitHub Actions" if app is hub.actions_app else app.slug,
        "description": None,
        "owner": user(hub, hub.organization),
        **dict.fromkeys(("external_url", "html_url"), f"{hub.web_url}/apps/{app.slug}"),
    }


def installation(hub: Hub, found: Installation) -> Json:
    app = hub.app
    return {
        "id": found.id,
        **_grant(hub, app),
        "app_id": app.id,
        "app_slug": app.slug,
        "account": user(hub, found.account),
        "target_id": found.account.id,
        "target_type": found.account.type,
        "repository_selection": "selected" if found.left_out else "all",
        "access_tokens_url": f"{hub.api_url}/app/installations/{found.id}/access_tokens",
        "repositories_url": f"{hub.api_url}/installation/repositories",
        "html_url": f"{hub.web_url}/settings/installations/{found.id}",
        "single_file_name": None,
        "suspended_by": None if found.suspended_at is None else user(hub, hub.admin),
        "suspended_at": timestamp(found.suspended_at),
    }


def _grant(hub: Hub, app: App) -> Json:
    return {
        "permissions": app.permissions,
        "events": [event for event, permission in EVENTS.items() if app.may(permission, "read")],
        **dict.fromkeys(("created_at", "updated_at"), timestamp(hub.created_at)),
    }
