"""The actions, reusable workflows and images that a workflow or an action uses."""

import re

from mergebot.actions.source import Node, parse
from mergebot.footprint.ecosystems.model import Finding, Results, Unchecked
from mergebot.onboarding.pins import images

_COMMIT = re.compile(r"@(?:[0-9a-fA-F]{40}|[0-9a-fA-F]{64})$")
_EXPRESSION = re.compile(r"\$\{\{[^$]*?\}\}")
_FROM_MATRIX = re.compile(r"\$\{\{\s*matrix\.([\w.-]+)\s*\}\}")
_REMEDY = "Name the full commit SHA after the @, and keep the version in a comment."


def in_workflow(path: str, text: str) -> Results:
    for job in parse(text)["jobs"].fields.values():
        for user in (job, *job["steps"].items):
            yield from _uses(path, user["uses"])
        for container in (job["container"], *job["services"].fields.values()):
            for value in _choices(_image_of(container), job["strategy"]["matrix"]):
                yield from _image(path, _image_of(value))


def in_action(path: str, text: str) -> Results:
    runs = parse(text)["runs"]
    for step in runs["steps"].items:
        yield from _uses(path, step["uses"])
    if runs["image"].text.startswith("docker://"):  # otherwise it names a Dockerfile
        yield from _image(path, runs["image"])


def _uses(path: str, uses: Node) -> Results:
    target = uses.text.strip()
    if target.startswith("docker://"):
        yield from _image(path, uses)
    elif "${{" in target and not target.startswith("./"):
        yield Unchecked(path, uses.line, f"the action {target} is chosen elsewhere")
    elif target and not target.startswith((".", "$/")) and not _COMMIT.search(target):
        yield Finding(path, uses.line, "action", target, "is on a tag or branch, which can move", _REMEDY)


def _image_of(container: Node) -> Node:
    return container["image"] if container.fields else container


def _image(path: str, image: Node) -> Results:
    written = image.text.strip().removeprefix("docker://")
    return images.check(path, image.line, written, _EXPRESSION.sub(images.UNKNOWN, written))


def _choices(value: Node, matrix: Node) -> list[Node]:
    """What `${{ matrix.key }}` stands for, where the matrix says. Anything else stands for itself."""
    if not (reference := _FROM_MATRIX.fullmatch(value.text.strip())):
        return [value]
    key, *deeper = reference[1].split(".")
    choices = [*matrix[key].items, *(row[key] for row in matrix["include"].items)]
    for name in deeper:
        choices = [choice[name] for choice in choices]
    return list(filter(None, choices)) or [value]
