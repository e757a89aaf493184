"""References to container images, and the Dockerfiles and Compose files that pull them."""

import re
from collections.abc import Collection, Iterator, Mapping
from fnmatch import filter as matching

from mergebot.actions.source import Node, parse
from mergebot.footprint.ecosystems.documents import Unreadable
from mergebot.footprint.ecosystems.model import Finding, Results, Unchecked

UNKNOWN = "\0"  # stands for a value that is given only when the file is used

_LONGEST = 4096  # variables that repeat each other would otherwise double at every line
_DEEPEST = 10
_VARIABLE = re.compile(r"\$(\w+)|\$\{(\w+)(?:(:?[-+?]|[#%/])([^${}]*))?\}")
_DIGEST = re.compile(r"@(?:sha256:[0-9a-f]{64}|sha512:[0-9a-f]{128}|(?:sha\d+:)?\0)$")
_REMEDY = "Add @sha256:DIGEST to the image; `docker buildx imagetools inspect IMAGE` prints it."


def check(path: str, line: int, written: str, image: str) -> Results:
    """`image` is `written` with its variables filled in."""
    if not image or image == "scratch" or _DIGEST.search(image):
        return
    if not image.strip(f"{UNKNOWN}:/"):
        yield Unchecked(path, line, f"the image {written} is chosen elsewhere")
    else:
        yield Finding(path, line, "image", written if UNKNOWN in image else image, "has no digest", _REMEDY)


def expand(text: str, values: Mapping[str, str]) -> str:
    """Fill in `$A`, `${A}`, `${A:-default}` and `${A:+other}`, innermost first."""

    def fill(match: re.Match[str]) -> str:
        value, operator = values.get(match[1] or match[2], UNKNOWN), match[3] or ""
        unset = value == UNKNOWN or (not value and operator.startswith(":"))
        if operator.endswith("-"):
            return match[4] if unset else value
        if operator.endswith("+"):
            return "" if unset else match[4]
        return UNKNOWN if operator in ("#", "%", "/") else value

    for _ in range(_DEEPEST):
        if len(text) > _LONGEST:
            return UNKNOWN
        text, filled = _VARIABLE.subn(fill, text)
        if not filled:
            return text
    return UNKNOWN


_NOT_ONE = r"dockerignore|md|rst|txt|py|go|rs|rb|[cm]?[jt]sx?|java|sh|json|ya?ml|toml|html|svg|png|snap|j2|jinja|tm?pl"
DOCKERFILES = rf"(?i)(^|/)(?![^/]*\.({_NOT_ONE})$)([^/]*[._-])?(docker|container)file([._-][^/]*)?$"

_ESCAPE = re.compile(r"(?:#[ \t]*\w+[ \t]*=.*\n){0,3}?#[ \t]*escape[ \t]*=[ \t]*`", re.I)
_WORD = re.compile(r"""(?:"[^"]*"|'[^']*'|\S)+""")
_HEREDOC = re.compile(r"""\d*<<-?(["']?)([A-Za-z_][\w.-]*)\1""")
_SOURCE = re.compile(r"--from=(.+)|--mount=(?:.*,)?from=([^,]+).*")


def in_dockerfile(path: str, text: str) -> Results:
    instructions = list(_instructions(text))
    starts = [_stage(line, words) for line, verb, words in instructions if verb == "FROM"]
    if instructions and not starts:
        raise Unreadable("it has no FROM instruction")
    stages = {name for _, name in starts} | {str(index) for index in range(len(starts))}
    outer: dict[str, str] = {}  # only arguments before the first FROM reach a FROM
    scope = outer
    earlier: set[str] = set()
    for line, verb, words in instructions:
        if verb == "ARG":
            for name, given, value in (word.partition("=") for word in words):
                scope[name] = expand(_unquoted(value), scope) if given else outer.get(name, UNKNOWN)
        elif verb == "FROM":
            written, name = _stage(line, words)
            yield from _unless_a_stage(path, line, written, expand(written, outer), earlier)
            earlier.add(name)
            scope = {}
        elif verb in ("COPY", "RUN"):
            for written in _sources(words):
                yield from _unless_a_stage(path, line, written, expand(written, scope), stages)


def _unless_a_stage(path: str, line: int, written: str, image: str, stages: Collection[str]) -> Results:
    picks_one = image.strip(UNKNOWN) != "" and UNKNOWN in image  # as in `FROM build-$TARGETARCH`
    if image.lower() in stages or (picks_one and matching(stages, image.lower().replace(UNKNOWN, "*"))):
        return
    yield from check(path, line, written, image)


def _stage(line: int, words: list[str]) -> tuple[str, str]:
    """A FROM's image, and its stage's name."""
    match [_unquoted(word) for word in words if not word.startswith("--")]:
        case [image]:
            return image, ""
        case [image, keyword, name, *_] if keyword.lower() == "as":
            return image, name.lower()
        case [image, comment, *_] if comment.startswith("#"):
            return image, ""
    raise Unreadable(f"the FROM on line {line} is not understood")


def _sources(words: list[str]) -> Iterator[str]:
    for word in words:
        if not word.startswith("--"):
            return
        if source := _SOURCE.fullmatch(_unquoted(word)):
            yield source[1] or source[2]


def _instructions(text: str) -> Iterator[tuple[int, str, list[str]]]:
    """Each one's first line, verb and words, with continued lines joined and here-documents left out."""
    escape = "`" if _ESCAPE.match(text) else "\\"
    lines = enumerate(text.rstrip().removesuffix(escape).split("\n"), 1)
    parts: list[str] = []
    first = 0
    for number, line in lines:
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        first = first if parts else number
        parts.append(line.rstrip().removesuffix(escape))
        if line.rstrip().endswith(escape):
            continue
        verb, *words = _WORD.findall("".join(parts)) or [""]
        parts = []
        if verb.upper() == "ONBUILD" and words:
            verb, *words = words
        yield first, verb.upper(), words
        for heredoc in filter(None, map(_HEREDOC.fullmatch, words)):
            if not any(body.strip() == heredoc[2] for _, body in lines):
                raise Unreadable(f"the here-document on line {first} never ends")


def _unquoted(word: str) -> str:
    return word.replace('"', "").replace("'", "")


def in_compose_file(path: str, text: str) -> Results:
    services = parse(text)["services"].fields.values()
    # Beside `build`, an image is the name of the result, which other services may use too.
    built = {_tagged(_setting(service, "image").text) for service in services if _setting(service, "build")}
    for service in services:
        image = _setting(service, "image")
        if _tagged(image.text) not in built and _setting(service, "pull_policy").text != "never":
            yield from check(path, image.line, image.text, expand(image.text, {}))


def _setting(service: Node, key: str) -> Node:
    """Its own, or one merged in with `<<`."""
    merged = service["<<"]
    if key in service or not merged:
        return service[key]
    return next(filter(None, (_setting(base, key) for base in merged.items or [merged])), service[key])


def _tagged(image: str) -> str:
    return image.removesuffix(":latest")
