"""Commands that show and control queues, over the API or on the local database."""

import json
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

import click

from mergebot.cli.errors import reported
from mergebot.cli.help import DATABASE, command
from mergebot.planning.orders import HIGHEST_NUMBER, HIGHEST_PRIORITY, LONGEST_REASON, BadOrder, Kind, Order
from mergebot.planning.text import one_line

if TYPE_CHECKING:
    from mergebot.cli.backends import Backend, Json

_repository = click.argument("repository", metavar="OWNER/REPO")
_number = click.argument("number", metavar="PR", type=click.IntRange(1, HIGHEST_NUMBER))
_WHY = f"Why you give this order, in up to {LONGEST_REASON} characters."
_reason = click.option("--reason", default="", help=f"{_WHY} It goes in the transcript.")
_VARIABLES = {
    "MERGEBOT_URL": "Stands in for --url. Plain http is refused except to loopback, and redirects are not followed.",
    "GH_TOKEN, GITHUB_TOKEN": "Your GitHub token, which --url needs. The first that is set is used.",
    **DATABASE,
}


def _command(function: Callable[..., None], failure: str = "The bot cannot be reached.") -> click.Command:
    where = (
        "The bot's address, to use its API. Without it, the command opens the bot's database, "
        "where you count as a maintainer and are recorded under your user name."
    )
    function = click.option("--json", "as_json", is_flag=True, help="Print JSON, as the API gives it.")(function)
    function = click.option("--url", metavar="URL", envvar="MERGEBOT_URL", help=where)(function)
    return command(exits={1: failure, 2: "The input is bad, or you lack access."}, variables=_VARIABLES)(function)


def _order(function: Callable[..., None]) -> click.Command:
    return _command(function, "The queue refused the order, or the bot cannot be reached.")


def _order_about_a_pull_request(function: Callable[..., None]) -> click.Command:
    head = click.option(
        "--head", default="", metavar="COMMIT", help="A whole commit id. Refuse unless this commit was labelled."
    )
    wait = click.option(
        "--wait",
        type=click.IntRange(0, 3600),
        default=5,
        show_default=True,
        metavar="SECONDS",
        help="How long to wait for the outcome. The order still stands after that.",
    )
    return _order(_repository(_number(_reason(head(wait(function))))))


def _backend(url: str | None) -> "AbstractContextManager[Backend]":
    from mergebot.cli.backends import backend_at

    return backend_at(url)


def _say(text: str, indent: int = 0) -> None:
    click.echo(" " * indent + one_line(text))


@_command
@click.argument("repository", metavar="[OWNER/REPO]", required=False)
def status(repository: str | None, url: str | None, as_json: bool) -> None:
    """List what is queued or waiting, and when it should land.

    It also says which queues are paused or frozen. Without a repository, it covers all that you can read.
    """
    with _backend(url) as backend:
        found = backend.queues(repository)
    if as_json:
        click.echo(json.dumps(found, indent=2))
        return
    busy = [queue for queue in found["queues"] if queue["entries"] or queue["pause"] or queue.get("base_fails")]
    for queue in busy:
        _say(f"{queue['repository']} {queue['base']}{_held(queue)}")
        if jobs := queue.get("base_fails"):
            _say(f"The base fails {', '.join(jobs)}. Queue a fix or a revert.", 2)
        several = len({entry["lane"] for entry in queue["entries"]} - {None}) > 1
        for entry in queue["entries"]:
            placed = entry["lane"] is not None
            _say(f"{_heading(entry)} {'' if placed else entry['explanation']}", 2)
            if placed:
                _say((f"Lane {entry['lane']}. " if several else "") + entry["explanation"], 6)
    if not busy:
        click.echo("Every queue is empty.")


def _held(queue: "Json") -> str:
    if unserved := queue.get("unserved"):
        return f": not served. {unserved}"
    if held := queue["pause"]:
        return f": paused. {held['reason']}" + (f" (by {held['by']})" if held["by"] else "")
    return f": frozen until {queue['freeze']['until']}. {queue['freeze']['reason']}" if queue["freeze"] else ""


def _heading(entry: "Json") -> str:
    return f"#{entry['pull_request']} {entry['head'][:12]} {entry['state']}"


@_command
@_repository
@_number
def explain(repository: str, number: int, url: str | None, as_json: bool) -> None:
    """Say where a pull request stands, and why.

    PR is the number of a pull request that has been labelled. The command also prints what has happened to it.
    """
    with _backend(url) as backend:
        found = backend.pull(repository, number)
    if as_json:
        click.echo(json.dumps(found, indent=2))
        return
    entry = found["entry"]
    _say(f"{found['repository']} {found['base']} {_heading(entry)}, labelled by {entry['labelled_by']}")
    _say(f"{entry['explanation']} {found['url'] or ''}")
    for event in found["transcript"]:
        _say(f"{event['at']} {event['kind']}: {event['text']}", 2)


@_order
@_repository
@click.option("--base", metavar="BRANCH", help="The queue's branch. Default: the repository's default branch.")
@click.option("--reason", required=True, help=f"{_WHY} The check runs show it.")
def pause(repository: str, url: str | None, as_json: bool, **fields: Any) -> None:
    """Stop a queue's landings.

    Every change keeps its place, and testing goes on. Proven changes land as soon as the queue is resumed.
    """
    order = _give("pause", repository, url, 0, fields)
    _tell(order, as_json, f"Paused {order['base']}.")


@_command
@_repository
@click.option("--base", metavar="BRANCH", help="Resume only this branch's queue. Default: all that are paused.")
@_reason
def resume(repository: str, base: str | None, reason: str, url: str | None, as_json: bool) -> None:
    """Let a paused queue land changes again."""
    with _backend(url) as backend:
        bases = [
            one["base"] for one in backend.queues(repository)["queues"] if one["pause"] and base in (None, one["base"])
        ]
        orders = [
            backend.order(repository, backend.give(repository, Order(Kind.RESUME, one, reason=reason))) for one in bases
        ]
    if as_json:
        click.echo(json.dumps({"orders": orders}, indent=2))
    else:
        _say(f"Resumed {', '.join(bases)}." if bases else "No such queue is paused.")


@_order_about_a_pull_request
@click.option(
    "--level",
    "priority",
    type=int,
    default=1,
    show_default=True,
    metavar="N",
    help=f"The priority, up to {HIGHEST_PRIORITY}. 0 takes it back.",
)
def prioritise(repository: str, url: str | None, as_json: bool, wait: int, **fields: Any) -> None:
    """Move a queued pull request ahead of those with a lower level.

    If it also has a level from one of the config's `priority_labels`, the higher of the two counts.
    """
    _tell(_give("priority", repository, url, wait, fields), as_json)


@_order_about_a_pull_request
def retry(repository: str, url: str | None, as_json: bool, wait: int, **fields: Any) -> None:
    """Put an ejected or dequeued pull request back in the queue.

    This covers only the commit that was labelled. It is refused after a push, while the change conflicts with its base,
    and when the budget of retries is spent.
    """
    _tell(_give("retry", repository, url, wait, fields), as_json)


@_order_about_a_pull_request
def dequeue(repository: str, url: str | None, as_json: bool, wait: int, **fields: Any) -> None:
    """Take a pull request out of the queue, and remove its label."""
    _tell(_give("dequeue", repository, url, wait, fields), as_json)


def _give(kind: str, repository: str, url: str | None, wait: int, fields: dict[str, Any]) -> "Json":
    with reported(BadOrder):
        order = Order(Kind(kind), **fields)
    with _backend(url) as backend:
        order_id, deadline = backend.give(repository, order), time.monotonic() + wait
        while (found := backend.order(repository, order_id))["state"] == "pending" and time.monotonic() < deadline:
            time.sleep(0.5)
    return found


def _tell(order: "Json", as_json: bool, taken: str = "") -> None:
    refused = order["state"] == "refused"
    if as_json:
        click.echo(json.dumps(order, indent=2))
    elif refused:
        _say(f"Refused. {order['outcome']}")
    else:
        _say(taken or order["outcome"] or f"Order {order['id']} is recorded. `mergebot explain` will show its outcome.")
    if refused:
        raise SystemExit(1)
