"""Each command's `--help`, as a page."""

import inspect

import click

from docs.generate.markdown import and_default, block, bullets, code, marked, paragraphs, table
from mergebot.cli import GROUPS, main


def page():
    yield "# Commands"
    yield (
        "`mergebot COMMAND --help` prints the same words as this page, and `mergebot --version` prints the release. "
        "[Formats](formats.md) describes what `--json` prints. A long command shows its progress on standard error, "
        "if that is a terminal."
    )
    for heading, group in GROUPS.items():
        rows = [(f"[`{name}`](#mergebot-{name})", summary) for name, (_, summary) in group.items()]
        yield table([heading, "What it does"], rows)
    for path, command in commands():
        yield from _described(path, command)


def commands():
    """Every command and subcommand, with the words that call it."""
    for name in (name for group in GROUPS.values() for name in group):
        command = main.get_command(None, name)
        yield f"mergebot {name}", command
        for word, inner in getattr(command, "commands", {}).items():
            yield f"mergebot {name} {word}", inner


def options(command):
    return [one for one in command.params if isinstance(one, click.Option) and not one.hidden]


def _described(path, command):
    context = click.Context(command)
    yield f"{'#' * len(path.split())} {path}"
    summary, *details = map(marked, paragraphs(inspect.cleandoc(command.help)))
    yield summary
    if isinstance(command, click.Group):
        return
    yield block(" ".join([path, *command.collect_usage_pieces(context)]), "text")
    yield from details
    if rows := [_row(option, context) for option in options(command)]:
        yield table(["Option", "Default", "Meaning"], rows)
    yield table(["Exit status", "Meaning"], [(status, marked(meaning)) for status, meaning in command.exits.items()])
    if command.variables:
        yield "It reads these environment variables:"
        yield bullets(*(f"{code(*names.split(', '))}: {_linked(why)}" for names, why in command.variables.items()))
    if command.examples:
        yield "For example:"
        yield block("\n".join(command.examples), "sh")


def _row(option, context):
    flags, _ = option.get_help_record(context)
    meaning, default = and_default(marked(option.help))
    extra = option.get_help_extra(context)
    default = extra.get("default", default)
    if len(default.split()) == 1:
        default = code(default.strip("`"))
    return code(flags), "required" if option.required else default, f"{meaning} {_range(option.type)}"


def _range(kind):
    if not isinstance(kind, click.IntRange | click.FloatRange):
        return ""
    bounds = [f"{'above' if kind.min_open else 'at least'} {kind.min:,}"]
    if kind.max is not None:
        bounds.append(f"{'below' if kind.max_open else 'at most'} {kind.max:,}")
    return f"The value is {' and '.join(bounds)}."


def _linked(text):
    return marked(text).replace("docs/reference/settings.md", "[Settings](settings.md)")
