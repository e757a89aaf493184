"""Making a stack, and merging in the background."""

from mergebot.testing.sandbox import stacks
from mergebot.testing.sandbox.routes.pulls import merge_request
from mergebot.testing.sandbox.routing import Call, Reply, Routes, lookup, reply
from mergebot.testing.sandbox.shapes import issues as shapes
from mergebot.testing.sandbox.shapes.accounts import identity, timestamp
from mergebot.testing.sandbox.shapes.repos import api_url

routes = Routes("/repos/{repo}")


@routes.on("POST /stacks", "pull_requests:write")
def create_stack(call: Call) -> Reply:
    known = {str(pull.number): pull for pull in call.repo.pulls()}
    members = [lookup(known, str(number)) for number in call.required("pull_requests", list)]
    stack = stacks.create(call.hub, call.actor, call.repo, members)
    listed = [shapes.simple_pull(call.hub, call.repo, pull) for pull in members]
    names = {
        **identity("PRS", stack.id),
        "number": stack.id,
        "url": f"{api_url(call.hub, call.repo)}/stacks/{stack.id}",
    }
    state = {"base": {"ref": stack.trunk}, "open": True, "created_at": timestamp(call.hub.clock())}
    return reply({**names, **state, "pull_requests": listed}, 201)


@routes.on("PUT /pulls/{number}/merge-async", "contents:write")
def merge_later(call: Call) -> Reply:
    bypass = bool(call.optional("bypass_rules", bool))
    status, result = stacks.merge_later(call.hub, call.actor, call.repo, call.pull, merge_request(call), bypass=bypass)
    return reply(result, status)


@routes.on("GET /pulls/{number}/merge-async/{uuid}", "contents:write")
def get_later_merge(call: Call) -> Reply:
    return reply(lookup(call.pull.later_merges, call.params["uuid"]))
