"""Every route that the sandbox serves. A handler reads its request, calls an operation and renders the result."""

from mergebot.testing.sandbox.routes import (
    actions,
    apps,
    branches,
    browser,
    checks,
    extras,
    git_data,
    graph,
    issues,
    pulls,
    repos,
    smart_http,
)

# A name may hold slashes, so `commits/{ref}/status` in `checks` must be tried before `commits/{ref}` in `git_data`.
_MODULES = (apps, repos, branches, issues, pulls, checks, actions, git_data, graph, extras, smart_http, browser)
ROUTES = [route for module in _MODULES for route in module.routes]
