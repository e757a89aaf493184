"""From stored webhooks to hints and orders for the queues that they concern."""

import logging
from collections.abc import Callable

from mergebot.github import Event, read_event
from mergebot.github.wire import PullRequest
from mergebot.planning import orders
from mergebot.planning.orders import may_hold_a_command, read_command
from mergebot.store import Database, deliveries
from mergebot.store.deliveries import Hint, News, Routing
from mergebot.store.tables import Topic

log = logging.getLogger("mergebot.deliveries")

BATCH = 500
_BUNCH = 3.0
_ABOUT_PULL_REQUESTS = frozenset({"pull_request", "pull_request_review", "pull_request_review_thread"})
_ABOUT_RULES = frozenset({"branch_protection_rule", "repository_ruleset", "repository"})
_ABOUT_INSTALLATIONS = frozenset({"installation", "installation_repositories", "installation_target", "repository"})


def route(database: Database, app_id: int, now: float, allows: Callable[[str], bool] = lambda _: True) -> int:
    """Route a batch of deliveries. Returns how many there were, or 0 if someone else is at it."""
    with deliveries.routing(database) as routing:
        if routing is None:
            return 0
        news, orders, routed = News(), [], []
        for delivery in routing.unrouted(BATCH):
            routed.append(delivery.id)
            event = read_event(delivery.body)
            allowed = event is not None and (not event.full_name or allows(event.full_name.partition("/")[0]))
            _log(delivery.guid, delivery.event, event if allowed else None)
            if event and allowed and event.check_run_app != app_id:
                _add(news, delivery.event, event, min(delivery.received_at, now))  # the ingress's clock may be ahead
            if event and allowed and delivery.event in ("issue_comment", "check_run"):
                orders.append((delivery.event, event, min(delivery.received_at, now)))
        if routed:
            routing.store(news, now)
            for name, event, at in orders:
                _take_order(routing, name, event, app_id, at)
            routing.mark_routed(routed)
    return len(routed)


def _log(guid: str, name: str, event: Event | None) -> None:
    fields: dict[str, object] = {
        "delivery": guid,  # GitHub's id for the webhook
        "event": name,  # its event, such as `pull_request`
    }
    if event:
        number = event.pull_request.number if event.pull_request else None
        fields |= {
            "action": event.action,  # its action, such as `labeled`
            "repository": event.full_name,  # the repository's full name
            "number": number,  # the pull request's number, or null
        }
    log.info("delivery %s %s", guid, "routed" if event else "ignored", extra=fields)


def _add(news: News, name: str, event: Event, at: float) -> None:
    repository = event.repository
    if event.installation is not None and name in _ABOUT_INSTALLATIONS:
        news.altered.add(event.installation)
    if repository is None or event.installation is None:
        return
    news.heard.add(event.installation)
    news.repositories[repository] = {
        "id": repository,
        "installed": True,
        "installation": event.installation,
        "full_name": event.full_name,
        "default_branch": event.default_branch,
    }
    if name in _ABOUT_PULL_REQUESTS and (pull := event.pull_request):
        _add_pull_request(news, repository, event, pull, event.action if name == "pull_request" else "")
    elif name == "issue_comment" and read_command(event.comment):
        news.hints[Hint(repository, Topic.PULL_REQUEST, event.issue)] = None
    elif name == "push":
        news.hints[Hint(repository, Topic.BASE, base=event.ref.removeprefix("refs/heads/"))] = None
    elif name in _ABOUT_RULES:
        news.hints[Hint(repository, Topic.EVERYTHING)] = None
    elif event.commit and event.tells_a_result:
        # Jobs tend to pass in bunches, and the end of their run is told at once. One read can serve them all.
        due_at = at // _BUNCH * _BUNCH + 2 * _BUNCH if event.is_a_passing_job else 0.0
        news.hints[Hint(repository, Topic.COMMIT, name=event.commit, due_at=due_at)] = None
    elif event.workflow_run_commit and event.action == "requested":
        news.hints[Hint(repository, Topic.NEW_RUN, name=event.workflow_run_commit)] = None


def _add_pull_request(news: News, repository: int, event: Event, pull: PullRequest, action: str) -> None:
    news.hints[Hint(repository, Topic.PULL_REQUEST, pull.number)] = None
    if action in ("synchronize", "closed", "edited"):
        news.moved.add((repository, pull.number))
    if action in ("opened", "reopened", "synchronize", "labeled"):
        _add_sighting(news, repository, event, pull)


def _add_sighting(news: News, repository: int, event: Event, pull: PullRequest) -> None:
    label = event.label.casefold() if event.action == "labeled" else ""
    seen = {"number": pull.number, "head": pull.head, "base": pull.base, "at": pull.updated_at}
    how = {"pushed": event.action == "synchronize", "label": label, "actor": event.sender}
    former_head = event.before if event.after == pull.head else ""  # else another push has followed this sender's
    news.sightings.append({"repository": repository, **seen, **how, "former_head": former_head})
    if label:
        news.hints[Hint(repository, Topic.LABEL, pull.number, label, pull.base)] = None


def _take_order(routing: Routing, name: str, event: Event, app_id: int, at: float) -> None:
    """It is stored as its delivery is routed, so only once. The queue's writer checks access."""
    repository, by = event.repository, event.sender
    if name == "check_run" and event.check_run_app == app_id:  # the App's own markers begin with their entries' keys
        press, parts = orders.pressed(event.action, event.button), event.check_run_marker.split("/")[:3]
        if press and len(parts) == 3 and all(part.isdecimal() and len(part) < 19 for part in parts):
            routing.add_press(repository, int(parts[2]), event.check_run_commit, press, by=by, at=at)
    is_new_on_a_pull = name == "issue_comment" and event.action == "created" and event.issue_is_pull
    if is_new_on_a_pull and repository and event.installation and may_hold_a_command(event.comment):
        routing.add_comment(repository, event.default_branch, event.issue, event.comment_id, by=by, at=at)
