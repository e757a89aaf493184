"""The names that people and programs outside mergebot depend on."""

from pathlib import Path

import yaml

from docs.generate import source
from docs.generate.markdown import bullets, code, table
from mergebot.actions.guards import SCRIPT
from mergebot.config import CONFIG_PATH, model, values
from mergebot.engine.gate.verdicts import ARTIFACT
from mergebot.footprint.workflows import CALLER
from mergebot.git.mirror import notes_ref
from mergebot.planning import orders
from mergebot.planning.ci.own_runs import CLAIM
from mergebot.planning.facts import OWN_CHECK
from mergebot.planning.gate import RUN_TWICE
from mergebot.web import api
from mergebot.web.dashboard import pages, routes, searching
from mergebot.web.setup.manifest import needs
from webhooks import router

_ROOT = Path(__file__).parents[3]
_IN_A_REPOSITORY = {
    CONFIG_PATH: "[The config](config.md).",
    "refs/heads/mergebot/BASE/KEY": "A build. Its commit's message is [the plan](formats.md#the-plan). The key of a "
    "build that verifies a step starts with `verify-`.",
    notes_ref("BASE"): "The [certificates](formats.md#certificates) of a base. Its name is percent-encoded here.",
    "Depends-On:": "In a pull request's description, this names pull requests that must land first.",
    CLAIM: "At the end of a workflow step's name, this says which commit a pull request's own run tested.",
    f".github/workflows/{CALLER}NAME.yml": "`mergebot init` adds this to call a workflow that has a path filter.",
    SCRIPT: "`mergebot init` puts the script here that narrows test commands.",
    ARTIFACT: "The artifact in which a build gives the gate its report on a step.",
}
_CHECK_RUNS = {
    OWN_CHECK: "Where a change stands. It is unfinished while the change waits or is queued. It ends as `success` if "
    "the change landed, `failure` if it was ejected or landed without proof, and `cancelled` if it was taken out.",
    f"{OWN_CHECK} config": "The base's config was broken when this commit was seen. It is `neutral`.",
    f"{OWN_CHECK} report: …": "One of the gate's reports. Do not make it a required check.",
    f"{OWN_CHECK} (duplicate)": "A second copy that GitHub made of one of the bot's check runs.",
}
_ROUTES = {
    "POST /webhook": "GitHub's webhooks. This is the App's webhook URL.",
    "GET /healthz": "Whether the process runs. [Monitoring](monitoring.md) has both probes.",
    "GET /readyz": "Whether the bot is ready for webhooks.",
    "GET /metrics": "[Metrics](monitoring.md#metrics) for Prometheus.",
    "GET /auth/callback": "The end of signing in. This is the App's callback URL.",
    "GET /setup": "Set-up, with the token that the bot logs. Once there is an App, it has the link that installs it.",
    f"{api.PREFIX}/…": "[The JSON API](api.md).",
}
_TIME = "A time in UTC, such as `2030-01-31T09:00`."
_FILTERS = {
    "last": f"One of {code(*searching.SPANS)}.",
    "from": _TIME,
    "to": _TIME,
    "author": "The login of a change's author, or of whoever paused or resumed.",
    "outcome": f"One of {code(*searching.OUTCOMES)}. `pauses` covers resumes and freezes too.",
}


def page():
    yield "# Names"
    yield "## What is public"
    yield (
        "Later releases keep these working: the names on this page; the [commands](commands.md) with their flags and "
        "exit statuses; the [config](config.md); the [settings](settings.md); the [API](api.md); the "
        "[formats](formats.md); and the [metrics and JSON logs](monitoring.md). Everything else is internal: every "
        "Python module, the database's tables, the text log, the dashboard's markup and forms, and the wording of "
        "messages."
    )
    yield from _in_a_repository()
    yield from _addresses()
    yield "## Actions"
    yield "Use these from your copy of this repository, as in `uses: your-org/mergebot/actions/plan@main`."
    for folder in sorted(path.parent for path in _ROOT.glob("actions/**/action.yml")):
        yield from _action(folder)
    yield "## The GitHub App"
    yield "Set-up asks GitHub for these permissions. Give the same to an App that you make by hand."
    yield table(["Permission", "Access", "What for"], [(code(name), *one) for name, one in needs().reasons.items()])
    yield f"If the bot has a public address, the App also subscribes to these events: {code(*needs().events)}."


def _named(header, meanings):
    return table(header, [(code(name), source.described(name, meaning)) for name, meaning in meanings.items()])


def _in_a_repository():
    yield "## Labels"
    rows = [*_labels(model.Config, ""), *_labels(model.MethodsConfig, "method_labels.")]
    rows.append((code(RUN_TWICE), "", "The label that has a pull request's workflows run twice, for a report."))
    yield table(["Label", "Config key that renames it", "Meaning"], rows)
    yield "## Comment commands"
    yield (
        "Anyone with write access can give these on a pull request. A command takes a line of its own, outside "
        "quotes, lists and code, and only the first in a comment counts."
    )
    yield orders.HELP
    yield "`/mergebot try SHA` tries the pull request only if that commit is its head."
    yield "## Check runs"
    yield _named(["Name", "Meaning"], _CHECK_RUNS)
    yield f"The check run `{OWN_CHECK}` offers those of these buttons that can work:"
    yield table(["Button", "What it does"], orders._TEXTS.values())
    yield "## Refs and files"
    yield _named(["Name", "Meaning"], _IN_A_REPOSITORY)


def _labels(section, prefix):
    for key, field in section.model_fields.items():
        if section.__annotations__[key] in (values.Label, values.Labels):
            labels = [field.default] if isinstance(field.default, str) else field.default
            yield code(*labels), code(prefix + key), field.description


def _addresses():
    yield "## HTTP routes"
    yield _named(["Request", "What it is"], _ROUTES)
    yield "A webhook is answered with one of these statuses:"
    yield bullets(*source.listed(router))
    yield "## The dashboard"
    yield "People sign in with GitHub, and see the repositories that they can read."
    shown = {"/": pages.overview} | {routes._REPOSITORY + path: one for path, one in routes._PAGES.items()}
    yield _named(["Address", "What it shows"], {path: one.__doc__ for path, one in shown.items()})
    yield f"`days` is one of {code(*pages._PERIODS)}. The history takes filters, as in `?last=hour&outcome=landed`:"
    yield _named(["Filter", "Value"], {name: _FILTERS[name] for name in searching.FILTERS})


def _action(folder):
    action = yaml.safe_load((folder / "action.yml").read_text(encoding="utf-8"))
    yield f"### {folder.relative_to(_ROOT).as_posix()}"
    yield action["description"]
    rows = [(code(name), _default(one), one["description"]) for name, one in action["inputs"].items()]
    yield table(["Input", "Default", "Meaning"], rows)
    if outputs := action.get("outputs"):
        yield _named(["Output", "Meaning"], {name: one["description"] for name, one in outputs.items()})


def _default(given):
    return "required" if given.get("required") else given["default"] and code(given["default"])
