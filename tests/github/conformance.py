"""Holds each request that the bot sends to a sandbox of this process, in any test, to GitHub's description.

It is stricter than GitHub, which ignores a parameter or a field that it does not know.
"""

import json
import re
from functools import cache, lru_cache
from urllib.parse import parse_qsl, unquote, urlsplit

from tests.github import description

# The description leaves these out. They are from GitHub's pages on the REST API and on signing in.
_MEDIA_TYPES = ("application/vnd.github+json", "application/vnd.github.v3+json")
_HEADERS = {"accept", "authorization", "if-none-match", "user-agent", "x-github-api-version"}
_OF_HTTP = {"accept-encoding", "cache-control", "connection", "content-length", "content-type", "host"}
_EXCHANGE = ({"client_id", "client_secret", "code"}, {"redirect_uri", "code_verifier", "repository_id"})


class Watch:
    """Stands between the sandbox's server and its gateway."""

    def __init__(self):
        self.problems, self.checked, self._given = set(), 0, set()

    def around(self, handle):
        def watched(gateway, request):
            reply = handle(gateway, request)
            if request.headers.get("user-agent") == "mergebot":
                self._note(request, reply)
            return reply

        return watched

    def take(self):
        found, self.problems = sorted(self.problems), set()
        return found

    def _note(self, request, reply):
        if request.target not in self._given:  # where GitHub itself points, a client is meant to follow
            self.checked += 1
            found = problems(request.method, request.target, request.headers, request.body)
            self.problems |= {f"{request.method} {request.target}: {problem}" for problem in found}
        links = [*re.findall("<(.*?)>", reply.headers.get("link", "")), reply.headers.get("location", "")]
        self._given |= {urlsplit(link)._replace(scheme="", netloc="").geturl() for link in links if link}


watch = Watch()


def problems(method, target, headers, body=b""):
    """All that is wrong with a request. `target` is its path and query as sent, and header names are in lower case."""
    if (method, target) == ("POST", "/login/oauth/access_token"):
        sent, (required, optional) = dict(parse_qsl(body.decode())).keys(), _EXCHANGE
        return [f"the form lacks or adds {name}" for name in sorted((sent ^ required) - optional)]
    if method == "GET" and target.endswith(".git/info/refs?service=git-receive-pack"):  # git's protocol, not the API
        return [] if headers.get("authorization", "").startswith("Basic ") else ["git takes a token as a password"]
    found = list(_header_problems(headers, body))
    if method == "POST" and target in ("/graphql", "/api/graphql"):
        return [*found, *_graphql_problems(**json.loads(body))]
    return [*found, *_rest_problems(method, target.removeprefix("/api/v3"), body)]


def _header_problems(headers, body):
    yield from (f"unknown header {name}" for name in sorted(headers.keys() - _HEADERS - _OF_HTTP))
    if headers.get("x-github-api-version") != description.API_VERSION:
        yield f"it does not ask for API version {description.API_VERSION}"
    if headers.get("accept") not in _MEDIA_TYPES:
        yield f"it accepts {headers.get('accept')}"
    if body and headers.get("content-type") != "application/json":
        yield f"its body is declared as {headers.get('content-type')}"


def _graphql_problems(query, variables=None):
    from graphql import parse, validate
    from graphql.execution.values import get_variable_values

    schema, document, variables = description.graphql_schema(), parse(query), variables or {}
    if errors := validate(schema, document):
        return [error.message for error in errors]
    declared = document.definitions[0].variable_definitions
    values = get_variable_values(schema, declared, variables)
    unknown = variables.keys() - {one.variable.name.value for one in declared}
    wrong = [error.message for error in values] if isinstance(values, list) else []
    return [*wrong, *(f"unknown variable {name}" for name in sorted(unknown))]


@lru_cache(256)
def _rest_problems(method, target, body):
    path, _, query = target.partition("?")
    operation, segments = _operation(method, path)
    if operation is None:
        return ["no such operation"]
    given = [("path", name, unquote(value)) for name, value in segments.items()]
    given += [("query", name, value) for name, value in parse_qsl(query, keep_blank_values=True)]
    return [*_parameter_problems(operation["parameters"], given), *_body_problems(operation["requestBody"], body)]


def _operation(method, path):
    """Of those that fit, the one with the most fixed text, and its path parameters."""
    for operation in _most_specific_first(method, path.count("/")):
        pairs = list(zip(operation["segments"], path.split("/", len(operation["segments"]) - 1), strict=True))
        if all(part == wanted or (part and wanted.startswith("{")) for wanted, part in pairs):
            return operation, {wanted.strip("{}"): part for wanted, part in pairs if wanted.startswith("{")}
    return None, {}


@cache
def _most_specific_first(method, slashes):
    """A last parameter takes slashes only if it is a file's path or a git ref: the bot quotes any other name."""
    fitting = [
        one | {"segments": one["path"].split("/")}
        for one in description.operations()
        if one["method"] == method
        and (
            one["path"].count("/") == slashes
            or (one["path"].count("/") < slashes and re.search(r"/(contents/{path}|git/[\w-]+/{ref})$", one["path"]))
        )
    ]
    return sorted(fitting, key=lambda one: one["path"].count("{"))


def _parameter_problems(parameters, given):
    known = {(one["in"], one["name"]): one for one in parameters}
    names = [(place, name) for place, name, _ in given]
    yield from (f"{key[1]} is missing" for key, one in known.items() if one.get("required") and key not in names)
    for place, name, text in given:
        if (place, name) not in known:
            yield f"unknown parameter {name}"
        elif names.count((place, name)) > 1:
            yield f"{name} is given twice"
        else:
            schema = known[place, name]["schema"]
            readings = [text, *([json.loads(text)] if re.fullmatch(r"true|false|0|-?[1-9]\d*", text) else [])]
            if all(errors := [_schema_problems(schema, reading) for reading in readings]):
                yield f"{name}: {errors[-1][0]}"
            elif name == "per_page" and not 1 <= int(text) <= 100:  # the description says so only in prose
                yield "per_page is from 1 to 100"


def _body_problems(wanted, body):
    if not body:
        return ["the body is missing"] if wanted.get("required") else []
    if "application/json" not in wanted.get("content", {}):
        return ["it takes no body"]
    return _schema_problems(_closed(wanted["content"]["application/json"]["schema"]), json.loads(body))


def _schema_problems(schema, value):
    from openapi_schema_validator import OAS30WriteValidator, oas30_format_checker

    errors = OAS30WriteValidator(schema, format_checker=oas30_format_checker).iter_errors(value)
    return [f"{error.message[-200:]} (at {error.json_path})" for error in errors]


def _closed(schema):
    """The schema, with each object limited to the fields that it names."""
    closed = dict(schema)
    if "properties" in schema:  # then any alternatives beside them only add conditions
        closed["properties"] = {name: _closed(one) for name, one in schema["properties"].items()}
        closed.setdefault("additionalProperties", False)
    else:
        closed |= {key: [_closed(one) for one in schema[key]] for key in ("oneOf", "anyOf") if key in schema}
    return closed | ({"items": _closed(schema["items"])} if "items" in schema else {})
