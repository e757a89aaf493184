import ast
import inspect
from collections import defaultdict
from pathlib import Path

from docs.generate.markdown import bullets, code, table
from docs.generate.source import docstring, fields, labelled, listed, members, objects, parsed, rows, sentence
from mergebot.testing import sandbox
from mergebot.testing.sandbox import ci, quotas
from mergebot.testing.sandbox.act import runner, runs, stand_ins
from mergebot.testing.sandbox.routes import ROUTES, extras
from mergebot.testing.sandbox.settings import Switches

LIVE_SUITE = Path(__file__).parents[3] / "tests/live/conftest.py"


def routes():
    served = defaultdict(lambda: defaultdict(list))
    for route in ROUTES:
        served[inspect.getmodule(route.handler)][route.template].append(route.method)
    for module, templates in served.items():
        yield sentence(docstring(module)[0].partition(". ")[0])
        yield bullets(*(code(f"{', '.join(methods)} {template}") for template, methods in templates.items()))


def rate_limits():
    points, writes = quotas._POINTS_A_MINUTE, quotas._WRITES
    return (
        f"After `enforce_limits()`, an installation gets {quotas.HOURLY_LIMIT:,} to {quotas._MOST_HOURLY:,} requests "
        f"an hour by its size, {points['core']} points a minute for each endpoint with 304s included, and {writes[60]} "
        f"writes a minute and {writes[3600]} an hour. An ETag then holds only for its own token. Every GraphQL query "
        "costs one point. The limits on CPU time and on concurrent requests are not modelled."
    )


def page():
    yield "# The sandbox"
    yield (
        "`mergebot sandbox` is a local GitHub: REST, a little GraphQL, signed webhooks and git over HTTP, with real "
        "merges and enforced branch rules. It follows GitHub's documentation, its API schemas and other bots' reports, "
        "and has not been compared with live GitHub. [Trying it](../how-to/sandbox.md) is the guide."
    )
    yield "## `sandbox.json`"
    yield (
        "The App `mergebot` is installed on `acme/shop`, which is private, empty and unprotected, has the default "
        "branch `main` and allows all three merge methods. Once ready, the sandbox writes this file in its folder:"
    )
    yield table(["Field", "Meaning"], rows(objects(sandbox.Sandbox.publish)[0]))
    yield "## Commands as CI"
    yield from docstring(ci)[1:]
    yield (
        "**Commands run as you, without isolation.** They inherit the environment less "
        f"{code(*(f'{one}*' for one in ci.WITHHELD))}, and get {code(*objects(ci._environment)[0])}."
    )
    yield "## Workflows under act"
    yield (
        "With `--act`, the files in `.github/workflows` run on `push`, `pull_request` and `pull_request_target`. It "
        "needs Linux, `unshare`, and [act](https://nektosact.com) on `PATH`, but no Docker. "
        "**Steps run as you, and can read and write your files.**"
    )
    yield from docstring(runs)[1:]
    yield from docstring(runner)[1:]
    actions = [(code(name), code(*inputs.split())) for name, (_, inputs, _) in stand_ins.ACTIONS.items()]
    yield table(["An action with a stand-in", "The inputs that it reads"], actions)
    yield "## Faults"
    yield (
        "Tests and `mergebot chaos` can spoil any write, git pushes included. "
        f"A webhook can be {', '.join(list(sandbox.WebhookFault)[:-1])} or {list(sandbox.WebhookFault)[-1]}."
    )
    yield table(["Fault", "What happens"], members(sandbox.Fault))
    yield "## Switches"
    yield (
        "These beliefs about GitHub could not be confirmed, so the bot has to work both ways. To run scenarios with "
        "switches flipped, name them, or `all`, as in `MERGEBOT_TEST_FLIP=all .venv/bin/pytest tests/scenarios`. "
        "[`settings.py`](../../mergebot/testing/sandbox/settings.py) lists the beliefs that need no switch."
    )
    switches = ((name, words.partition(". ")) for name, words in fields(Switches))
    yield table(["Switch", "Belief", "Flipped"], [(name, sentence(one), other) for name, (one, _, other) in switches])
    yield "## The ledger"
    yield "The ledger lists each write that took effect, oldest first."
    yield table(["Field", "Meaning"], fields(sandbox.Write))
    yield table(["Kind", "Detail"], labelled(listed(sandbox.Write)))
    yield "## Routes"
    yield "Two routes are the sandbox's own, and take only the token in `sandbox.json`."
    own = [one for one in extras.routes if one.needs == "token"]
    yield table(
        ["Route", "Meaning"], [(code(f"{one.method} {one.template}"), docstring(one.handler)[0]) for one in own]
    )
    yield "Anything that is not listed below answers 404. `{repo}` is `OWNER/REPO`, and `*` may span slashes."
    yield from routes()
    yield "## Differences from GitHub"
    yield bullets(*listed(sandbox))
    yield rate_limits()
    yield "## The live suite"
    yield (
        "`make test-live` checks the sandbox's beliefs against a repository of yours. It has only ever run against the "
        "sandbox, which it starts itself if no repository is named."
    )
    yield from ast.get_docstring(parsed(LIVE_SUITE)[0]).split("\n\n")[1:]
