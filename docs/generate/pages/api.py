"""The JSON API, from its routes and models."""

from datetime import datetime
from enum import Enum
from typing import get_args, get_origin

from docs.generate import source
from docs.generate.markdown import block, code, table
from mergebot import views
from mergebot.github.users import TRUSTED_SECONDS
from mergebot.planning.lifecycles import EntryState
from mergebot.planning.orders import TRY, Kind, Source
from mergebot.store import orders, retention
from mergebot.store.tables import OrderState
from mergebot.web.api import PREFIX, app, routes
from mergebot.web.untrusted import LARGEST_BODY

_EXAMPLE = rf"""
curl https://mergebot.example.com{PREFIX}/repos/acme/shop/orders \
  --header @<(echo "Authorization: Bearer $GH_TOKEN") --header "Idempotency-Key: deploy-1234" \
  --json '{{"kind": "pause", "base": "release/1.0", "reason": "Deploying"}}'
"""
_CAUSES = {
    "bad_token": "There is no token, or GitHub does not accept it as a person's.",
    "forbidden": "You can read the repository, but you or the token cannot write to it.",
    "not_found": "There is no such route, repository, queue, pull request or order, or you have no access.",
    "wrong_method": "The route takes another method.",
    "key_conflict": "The idempotency key was used for another request.",
    "too_large": f"The body has more than {LARGEST_BODY // 1024} KiB.",
    "invalid": "A field is missing, unknown or out of range.",
    "unavailable": "GitHub or the database did not answer. Try again with the same key.",
}
_TYPES = {str: "string", int: "integer", bool: "boolean", datetime: "time", type(None): "null"}
_CHOICES = {
    (views.EntryJson, "state"): EntryState,
    (views.ReceiptJson, "kind"): [*Kind, TRY],
    (views.ReceiptJson, "source"): Source,
    (views.OrderJson, "state"): OrderState,
}


def page():
    yield "# The JSON API"
    yield (
        f"`mergebot serve` answers under `{PREFIX}`. Send a person's GitHub token, which is passed to GitHub and never "
        "stored. Reading takes read access to the repository, and an order takes write access. For an order, the "
        "token itself must also be able to push: a fine-grained token or an App's user token needs write access to "
        "contents, and a classic one needs the `repo` scope, or `public_repo` for a public repository."
    )
    yield block(_EXAMPLE, "sh")
    yield "## Routes"
    yield table(["Request", "Answer", "Meaning"], map(_route, routes.router.routes))
    yield (
        "A pause holds from the moment of its 202. The queue may still refuse an order, so read the `Order` for its "
        f"outcome. Orders are kept for {source.span(retention.HISTORY)}. A try can be ordered only by comment. "
        f"A `Pull` has the last {views._MOST_EVENTS} lines of its transcript. "
        f"For the list of all queues, your access may have been checked up to {source.span(TRUSTED_SECONDS)} ago."
    )
    yield "## Idempotency"
    yield (
        f"An order may have the header `Idempotency-Key`, of 1 to {orders.LONGEST_KEY} printable ASCII characters. The "
        "same request under the same key gives the same `Receipt` again, and orders nothing. Keys are your own, and "
        f"are forgotten after {source.span(orders.KEYS_LAST)}. A request that fails does not use its key up."
    )
    yield "## Errors"
    yield "Every failure is an [`Error`](#error)."
    failures = {(status, word) for status, word, _ in app.FAILURES.values()} | set(app.CODES.items())
    yield table(["Status", "`error`", "Cause"], [(status, code(one), _CAUSES[one]) for status, one in sorted(failures)])
    yield "## Objects"
    yield (
        "Times are RFC 3339, in UTC. Later releases may add fields, and values of `kind`, `state` and `source`. With "
        "`--json`, `mergebot status` prints `Queues`, `mergebot explain` a `Pull`, and a command that gives an order "
        "an `Order`. `mergebot resume` prints a list of those, as `orders`."
    )
    found = {one for module in (routes, views, app) for one in vars(module).values() if _is_model(one)}
    for model in sorted(found, key=_name):
        yield from _object(model)


def _is_model(kind):
    return isinstance(kind, type) and kind.__name__.endswith("Json")


def _name(model):
    return model.__name__.removesuffix("Json")


def _route(route):
    [method] = route.methods
    answer = f"{route.status_code or 200}, {_type(route.response_model)}"
    return code(f"{method} {PREFIX}{route.path}"), answer, source.described(route.path, route.description)


def _object(model):
    yield f"### {_name(model)}"
    if model.__doc__:
        yield model.__doc__
    if _is_model(model.__base__):
        yield f"It has the fields of a {_type(model.__base__)}, and these:"
    rows = []
    for name, words in source.notes(model).items():
        if field := model.model_fields.get(name):
            kind = code(*_CHOICES[model, name]) if (model, name) in _CHOICES else _type(field.annotation)
            rows.append((code(name), kind, source.described(name, field.description or words)))
    yield table(["Field", "Value", "Meaning"], rows)


def _type(kind):
    if get_origin(kind) is list:
        return f"list of {_type(get_args(kind)[0])}"
    if get_args(kind):
        return " or ".join(map(_type, get_args(kind)))
    if _is_model(kind):
        return f"[`{_name(kind)}`](#{_name(kind).lower()})"
    return code(*kind) if issubclass(kind, Enum) else _TYPES[kind]
