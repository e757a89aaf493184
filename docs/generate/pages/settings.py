"""The bot's settings, from their models."""

from typing import Literal, get_args, get_origin

from docs.generate import source
from docs.generate.markdown import and_default, code, table
from docs.generate.pages.commands import commands
from mergebot.actions.rewriting import BASE_REF, BASE_SHA
from mergebot.git import repository
from mergebot.settings import SAVED_APP, LogSettings, SavedApp, Settings, SiteSettings, StoreSettings

_BOUNDS = {"gt": "above", "ge": "at least", "le": "at most"}
_GIVEN = {
    "MERGEBOT_IDEMPOTENCY_KEY": "A step gets the hex digits of its digest, as a key for its own writes.",
    "MERGEBOT_IMAGE": "A step with an `image` gets the reference to push: `IMAGE:mergebot-DIGEST`.",
    BASE_SHA: "On a build, a workflow that `mergebot init` has patched gets the build's parent.",
    BASE_REF: "On a build, such a workflow gets the name of the queue's base.",
}


def page():
    yield "# Settings"
    yield (
        "The bot's settings are environment variables. One that is empty counts as unset. What concerns one "
        "repository is in [its config](config.md)."
    )
    yield "## The App"
    yield (
        f"Set-up saves these in the data folder, in `{SAVED_APP}`, so you need them only for an App that you made by "
        "hand. A variable overrides what was saved. If `MERGEBOT_APP_ID` names another App, nothing saved is used."
    )
    yield _variables(Settings)
    yield (
        f"That file is a JSON object with {code(*SavedApp.model_fields)}. Its `format` is {_format()}. The private key "
        "is beside it, in `github-app-ID.pem`. Neither file is in a backup."
    )
    yield "## The server and the queues"
    yield _variables(SiteSettings, LogSettings)
    yield "## Storage"
    yield "A command that reads the bot's database needs the same values as the bot."
    yield _variables(StoreSettings)
    yield "## Git"
    yield (
        "The bot's git reads neither the account's git config nor the system's, so they cannot alter a merge. "
        + source.notes(repository)["_INHERITED"]
    )
    yield "## Variables of other commands"
    yield table(["Variable", "Read by"], [(code(name), ", ".join(links)) for name, links in _of_commands().items()])
    yield "## Variables that mergebot sets"
    yield table(["Variable", "Meaning"], [(code(name), meaning) for name, meaning in _GIVEN.items()])


def _format():
    return get_args(SavedApp.model_fields["format"].annotation)[0]


def _variables(*models):
    rows = [_row(name, model.model_fields[name], words) for model in models for name, words in _own(model)]
    return table(["Variable", "Default", "Meaning"], rows)


def _own(model):
    return [(name, source.described(name, words)) for name, words in source.notes(model).items()]


def _row(name, field, words):
    meaning, default = and_default(words)
    if not field.is_required() and field.default:
        default = code(field.default)
    if name in SavedApp.model_fields:
        default = f"from set-up, or else {default}" if default else "from set-up"
    bounds = [
        f"{word} {getattr(one, key)}" for one in field.metadata for key, word in _BOUNDS.items() if hasattr(one, key)
    ]
    if bounds:
        meaning += f" The value is {' and '.join(bounds)}."
    if get_origin(field.annotation) is Literal:
        meaning += f" It is one of {code(*get_args(field.annotation))}."
    return code(f"MERGEBOT_{name.upper()}"), default, meaning


def _of_commands():
    settings = {"MERGEBOT_*", *(f"MERGEBOT_{name.upper()}" for name in Settings.model_fields)}
    readers = {}
    for path, command in commands():
        for name in getattr(command, "variables", ()):
            if name.startswith("MERGEBOT_") and name not in settings:
                readers.setdefault(name, []).append(f"[`{path}`](commands.md#{path.replace(' ', '-')})")
    return readers
