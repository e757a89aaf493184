"""Every route that the sandbox serves. A handler reads its request, calls an operation and renders the result."""

from mergebot.testing.sandbox.routes import (
    actions,
    apps,
    branches,
    checks,
    extras,
    git_data,
    graph,
    issues,
    pulls,
    registration,
    repos,
    sign_in,
    smart_http,
)

# A name may hold slashes, so `commits/{ref}/status` in `checks` must be tried before `commits/{ref}` in `git_data`.
_MODULES = (apps, repos, branches, issues, pulls, checks, actions, git_data, graph, extras, sign_in, smart_http)
ROUTES = [route for module in (*_MODULES, registration) for route in module.routes]
