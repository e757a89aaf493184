"""The kinds of value in the config file: the ways each may be written, and what it is read as."""

import re
from collections.abc import Callable
from datetime import date
from difflib import get_close_matches
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, WithJsonSchema

from mergebot.config.problems import QUOTE_BRACES, quoted
from mergebot.planning.commit_messages import mistake
from mergebot.planning.model import DAY, Method

_LONGEST = 1000
"""Characters in a name or a glob of the config. A longer one is refused."""
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_SWITCHES = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_UNITS = {
    spelling: seconds
    for seconds, spellings in (
        (1, "s sec secs second seconds"),
        (60, "m min mins minute minutes"),
        (3600, "h hr hrs hour hours"),
        (DAY, "d day days"),
        (7 * DAY, "w week weeks"),
    )
    for spelling in spellings.split()
}
_AMOUNT = r"([0-9]{1,9}(?:\.[0-9]{1,9})?) *([a-zA-Z]+) *"
# Each is tried on a glob whose escaped characters have been blanked.
_DEAD_GLOBS = (
    (r"\\", "separate folders with /, not \\"),
    (r"\[[^\]]*$", "close its [, or write \\[ for the character itself"),
    (r"\[\]", "put characters between [ and ], or write \\[\\] for the brackets themselves"),
    (r"(^|/)\.\.(/|$)", "write it from the repository's root, without .."),
    (r"\{[^{}]*,[^{}]*\}", "globs have no {a,b}, so list one glob for each"),
    (r", ", 'write several globs as a list: ["a/**", "b/**"]'),
)
_LONGEST_TEMPLATE, _LONGEST_LABEL, _MOST_DAYS = 4000, 50, 3650


def _command(value: object) -> str:
    if value == {"package": None}:
        raise ValueError(QUOTE_BRACES)
    if isinstance(value, dict):
        raise ValueError("expected text, but found keys; put text that holds `: ` or braces in quotes")
    if isinstance(value, list | tuple):
        raise ValueError("expected one value, but found a list; put text that starts with [ in quotes")
    if value is None or not str(value).strip():
        raise ValueError("this is empty; fill it in or remove it")
    return str(value).strip()


def text(value: object) -> str:
    written = _command(value)
    if found := _CONTROL.search(written):
        raise ValueError(f"{quoted(written)} holds the control character U+{ord(found[0]):04X}; remove it")
    if len(written) > _LONGEST:
        raise ValueError(f"this is longer than {_LONGEST:,} characters; shorten it")
    return written


def _template(value: object) -> str:
    written = _command(value).replace("\r\n", "\n")
    if found := _CONTROL.search(re.sub("[\n\t]", "", written)):
        raise ValueError(f"this holds the control character U+{ord(found[0]):04X}; remove it")
    if len(written) > _LONGEST_TEMPLATE:
        raise ValueError(f"this is longer than {_LONGEST_TEMPLATE:,} characters; shorten it")
    if problem := mistake(written):
        raise ValueError(problem)
    return written


def _label(value: object) -> str:
    label = text(value)
    if "," in label:  # GitHub's filter for labels splits on commas
        raise ValueError("name one label, with no comma in it")
    if len(label) > _LONGEST_LABEL:
        raise ValueError(f"GitHub's labels have at most {_LONGEST_LABEL} characters; shorten it")
    return label


def _login(value: object) -> str:
    login = text(value).removeprefix("@")
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,99}(\[bot\])?", login):
        raise ValueError(f'{quoted(value)} is not a login; write it whole and in quotes, as in "dependabot[bot]"')
    return login


def _rate(value: object) -> float:
    """A bare 1 could mean all or a hundredth, so the sign is needed."""
    found = re.fullmatch(r"([0-9]{1,3}(?:\.[0-9]{1,4})?) ?%|0", text(value))
    if not found or float(found[1] or 0) > 100:
        raise ValueError(f"{quoted(value)} is not a rate; write a percentage from 0% to 100%, such as 5%")
    return float(found[1] or 0) / 100


def _one_of(*choices: str) -> Callable[[object], str]:
    def choose(value: object) -> str:
        written = text(value)
        word = re.sub("[- ]", "_", written.lower())
        if choice := next((one for one in choices if one.replace("-", "_") == word), None):
            return choice
        close = get_close_matches(word, choices, n=1)
        fix = f"did you mean `{close[0]}`?" if close else "write " + " or ".join(f"`{one}`" for one in choices)
        raise ValueError(f"{quoted(written)} is not a choice; {fix}")

    return choose


def _switch(value: object) -> bool:
    if (word := text(value).lower()) not in _SWITCHES:
        raise ValueError(f"{quoted(value)} is not a choice; write `true` or `false`")
    return _SWITCHES[word]


def _reuse(value: object) -> bool | str:
    if (word := text(value).lower()) not in ("auto", *_SWITCHES):
        raise ValueError(f"{quoted(value)} is not a choice; write `auto`, `true` or `false`")
    return _SWITCHES.get(word, word)


def _count(value: object) -> int:
    if not re.fullmatch(r"0*[1-9][0-9]{0,5}", text(value)):
        raise ValueError(f"{quoted(value)} is not a count; write a whole number from 1 to 999999, such as 20")
    return int(text(value))


def _retries(value: object) -> int:
    if not re.fullmatch("0*[0-5]", text(value)):
        raise ValueError(f"{quoted(value)} is not a number of retries; write a whole number from 0 to 5")
    return int(text(value))


def _batch_size(value: object) -> int:
    if (size := _count(value)) > 50:
        raise ValueError("a batch holds at most 50 changes; write a number from 1 to 50")
    return size


def _seconds(value: object) -> float:
    if isinstance(value, int | float):  # from Python: a file holds only text
        return value
    written = text(value).lower()
    amounts = re.findall(_AMOUNT, written)
    if not re.fullmatch(f"(?:{_AMOUNT})+", written) or any(unit not in _UNITS for _, unit in amounts):
        raise ValueError(f"{quoted(value)} is not a duration; write a number and a unit, such as 90s, 30m, 12h or 7d")
    seconds = sum(float(number) * _UNITS[unit] for number, unit in amounts)
    if not 1 <= seconds <= _MOST_DAYS * DAY:
        raise ValueError(f"{quoted(value)} is out of range; write a duration from 1s to {_MOST_DAYS}d")
    return seconds


def _date(value: object) -> date:
    try:
        if re.fullmatch("[0-9]{4}-[0-9]{2}-[0-9]{2}", written := text(value)):
            return date.fromisoformat(written)
    except ValueError:
        pass
    raise ValueError(f"{quoted(value)} is not a date; write the year, month and day, such as 2030-01-31")


def _glob(value: object) -> str:
    written = text(value)
    sign, glob = ("!", written[1:]) if written.startswith("!") else ("", written)
    if not glob:
        raise ValueError("put a glob after the !")
    bare = re.sub(r"\\[^\w/.]", "_", glob)
    for pattern, fix in _DEAD_GLOBS:
        if re.search(pattern, bare):
            raise ValueError(f"{quoted(written)} would match nothing; {fix}")
    parts = [part for part in glob.split("/") if part not in ("", ".")]
    if not parts or (glob.endswith(("/", "/.")) and parts[-1] != "**"):
        parts.append("**")
    return sign + "/".join(parts)


def _not_only_exclusions(globs: tuple[str, ...]) -> tuple[str, ...]:
    if globs and all(glob.startswith("!") for glob in globs):
        raise ValueError('a ! only takes away from the globs before it; put one first, such as "**"')
    return globs


def _workflow(value: object) -> str:
    name = re.split(r"[/\\]", text(value))[-1]
    if not name.endswith((".yml", ".yaml")) or "*" in name:
        raise ValueError(f"{quoted(value)} is not a workflow's file; name one in .github/workflows, such as ci.yml")
    return name


def _variable(value: object) -> str:
    if not re.fullmatch("[A-Za-z_][A-Za-z0-9_]*", name := text(value)):  # not quoted back: it may hold a secret
        raise ValueError("write just a variable's name, such as CFLAGS; its value comes from the environment")
    return name


def _image(value: object) -> str:
    part = "[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*"
    if not re.fullmatch(rf"(?:[A-Za-z0-9.-]+(?::[0-9]{{1,5}})?/)?{part}(?:/{part})*", name := text(value)):
        raise ValueError(f"{quoted(value)} is not an image's name; write it in lower case with no tag: ghcr.io/me/app")
    return name


def _listed(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


def _each(value: object) -> str | tuple[str, ...]:
    if isinstance(value, list | tuple):
        if not value:
            raise ValueError("an empty list picks no package; write `package` for all of them")
        return _not_only_exclusions(tuple(map(_glob, value)))
    word = text(value).lower()
    if word in ("packages", "all", *_SWITCHES) or (word != "package" and get_close_matches(word, ["package"], 1, 0.85)):
        raise ValueError(f"did you mean `package`? For a package named {quoted(value)}, write it in a list")
    return "package" if word == "package" else _each([value])


def _spellings(*choices: str) -> dict[str, Any]:
    """The `enum` is for an editor to offer, and the pattern admits any letter case."""
    patterns = ("".join("[-_ ]" if c in "-_" else f"[{c}{c.upper()}]" for c in choice) for choice in choices)
    return {"anyOf": [{"enum": list(choices)}, {"type": "string", "pattern": f"^({'|'.join(patterns)})$"}]}


# An editor's YAML reader takes `3.10` and `no` for a number and a switch.
TEXT_SCHEMA = {"type": ["string", "number", "boolean"], "minLength": 1}
_LIST_SCHEMA = WithJsonSchema({"anyOf": [TEXT_SCHEMA, {"type": "array", "items": TEXT_SCHEMA}]})
_COUNT_SCHEMA = {"type": ["integer", "string"], "minimum": 1, "maximum": 999999, "pattern": "^0*[1-9][0-9]{0,5}$"}

Text = Annotated[str, BeforeValidator(text), WithJsonSchema(TEXT_SCHEMA)]
Texts = Annotated[tuple[Text, ...], BeforeValidator(_listed), _LIST_SCHEMA]
Command = Annotated[str, BeforeValidator(_command), WithJsonSchema(TEXT_SCHEMA)]
Commands = Annotated[tuple[Command, ...], BeforeValidator(_listed), _LIST_SCHEMA]
Template = Annotated[str, BeforeValidator(_template), WithJsonSchema(TEXT_SCHEMA)]
Label = Annotated[str, BeforeValidator(_label), WithJsonSchema(TEXT_SCHEMA | {"pattern": "^[^,]{1,50}$"})]
Count = Annotated[int, BeforeValidator(_count), WithJsonSchema(_COUNT_SCHEMA)]
Retries = Annotated[
    int, BeforeValidator(_retries), WithJsonSchema(_COUNT_SCHEMA | {"minimum": 0, "maximum": 5, "pattern": "^0*[0-5]$"})
]
BatchSize = Annotated[int, BeforeValidator(_batch_size), WithJsonSchema(_COUNT_SCHEMA | {"maximum": 50})]
Labels = Annotated[tuple[Label, ...], BeforeValidator(_listed), _LIST_SCHEMA]
Logins = Annotated[tuple[Annotated[str, BeforeValidator(_login)], ...], BeforeValidator(_listed), _LIST_SCHEMA]
Rate = Annotated[
    float,
    BeforeValidator(_rate),
    WithJsonSchema({"anyOf": [{"const": 0}, {"type": "string", "pattern": "^[0-9.]+ ?%$"}]}),
]
Switch = Annotated[
    bool, BeforeValidator(_switch), WithJsonSchema({"anyOf": [{"type": "boolean"}, _spellings(*_SWITCHES)["anyOf"][1]]})
]
Reuse = Annotated[
    bool | Literal["auto"],
    BeforeValidator(_reuse),
    WithJsonSchema({"anyOf": [{"enum": ["auto", True, False]}, _spellings("auto", *_SWITCHES)["anyOf"][1]]}),
]
Duration = Annotated[float, BeforeValidator(_seconds), WithJsonSchema({"type": "string", "pattern": f"^({_AMOUNT})+$"})]
Date = Annotated[date, BeforeValidator(_date), WithJsonSchema({"type": "string", "pattern": r"^\d{4}-\d{2}-\d{2}$"})]
Glob = Annotated[str, BeforeValidator(_glob)]
Globs = Annotated[tuple[Glob, ...], BeforeValidator(_listed), AfterValidator(_not_only_exclusions), _LIST_SCHEMA]
Each = Annotated[Literal["package"] | tuple[str, ...], BeforeValidator(_each), _LIST_SCHEMA]
Workflow = Annotated[str, BeforeValidator(_workflow), WithJsonSchema({"type": "string", "pattern": r"\.ya?ml$"})]
Variables = Annotated[tuple[Annotated[str, BeforeValidator(_variable)], ...], BeforeValidator(_listed), _LIST_SCHEMA]
Image = Annotated[str, BeforeValidator(_image), WithJsonSchema({"type": "string", "minLength": 1})]
AnyMethod = Annotated[Method, BeforeValidator(_one_of(*Method)), WithJsonSchema(_spellings(*map(str, Method)))]
USUAL_KINDS = ("python", "npm", "cargo", "go")
KINDS = (*USUAL_KINDS, "go-packages", "maven", "gradle")
Kinds = Annotated[
    tuple[Annotated[str, BeforeValidator(_one_of(*KINDS))], ...],
    BeforeValidator(_listed),
    WithJsonSchema({"anyOf": [_spellings(*KINDS), {"type": "array", "items": _spellings(*KINDS)}]}),
]
Only = Annotated[
    Literal["pull_request"], BeforeValidator(_one_of("pull_request")), WithJsonSchema(_spellings("pull_request"))
]
