"""What one file refers to. Patterns find it, not parsers, so a broken file is read too and a false find only widens.

Comment lines and Python's docstrings are passed over, but an import inside a string counts. The scan misses a name or a
path that is wholly computed or comes from the environment, an alias that only the root's bundler settings define,
Python's doctests, and dependencies named in Nx or Bazel files. It does not read a workflow's commands, or a job's
`inputs` outside packages.
"""

import posixpath
import re
import sys
from collections.abc import Callable, Iterator
from enum import IntEnum
from functools import lru_cache, partial
from typing import NamedTuple

from mergebot.footprint.scan.standard_library import STANDARD_LIBRARY

LARGEST_FILE = 4 << 20
"""Size of a source file that is scanned. A package with a larger one reads the whole tree, and a warning names the
file. Larger settings are taken for data."""


class Via(IntEnum):
    IMPORT = 0  # a path from the file's folder, which the language loads
    PATH = 1  # text that may be a path from the file's folder
    RUN = 2  # a program that a script hands any package to, from the script's folder
    WORKING_PATH = 3  # text that may be a path from where a job runs: its package's folder, or the root
    ROOT_RUN = 4  # as RUN, from the root
    NODE = 5  # a bare specifier
    PYTHON = 6  # a dotted name
    PYTHON_NEARBY = 7  # one that a file near the importer may answer to
    GO = 8  # an import path
    MEMBER = 9  # a member of an npm workspace, whose script is run
    TEST_CODE = 10  # it loads something that is named like a test
    RUN_ON = 11  # a program, a space, and a path that it is handed, both from the root
    UNREAD = 12  # there is too much to scan; the text says what


FROM_THE_FILE = frozenset({Via.IMPORT, Via.PATH, Via.RUN})


class Reference(NamedTuple):
    via: Via
    text: str
    by_test: bool = False  # whether the file that makes it is named like a test, or lies in such a folder


Reader = Callable[[bytes], frozenset[Reference]]
_Found = Iterator[Reference]


def _pattern(source: str) -> re.Pattern[str]:
    """Most begin with plain text, which `re` finds many times faster than a choice."""
    return re.compile(source, re.ASCII | re.MULTILINE)


_TEST = _pattern(
    r"(?:^|[/.])(?:tests?|spec|e2e|testdata|fixtures|examples|__(?:tests|fixtures|mocks)__)(?:[/.]|$)"
    r"|(?:^|[/.])(?:test_|conftest\b|(?:vitest|jest|karma|playwright)\.conf)|_test(?:\.|$)"
)
_IN_PATH = r"""[^\s"'`,;:()<>|&=\\\[\]#?!]"""
_CLIMB = _pattern(rf"""\.\./({_IN_PATH}{{0,300}})(["'] ?\+)?""")
_QUOTED_PATH = _pattern(r"""["'`}](?:\.?/)?([\w@-][\w@.-]{0,99}+/[\w@./-]{1,300}+)["'`]""")
_WORD_PATH = _pattern(r"(?<![\w@.-])(?<![\w@-]/)(?<!\.\./)([\w@-][\w@.-]{0,99}+/[\w@./-]{1,300})")
_VARIABLE = _pattern(r"[*${%]")
_PIECE = r"""["'][\w@./*-]{1,300}+["']"""
_JOINED = _pattern(rf"(?:oin|esolve|Path|oinpath)\(\s*(?:[\w.]++(?:\(\))?,\s*)?({_PIECE}(?:,\s*{_PIECE}){{1,20}})")
_DIVIDED = _pattern(rf"/ ?({_PIECE}(?: ?/ ?{_PIECE}){{1,20}})")
_ANCHORS = {  # what names the file's own place, and whether that is the file or its folder
    "__dirname": ".",
    "import.meta.dirname": ".",
    "__filename": "file",
    "__file__": "file",
    "import.meta.url": "file",
    'CARGO_MANIFEST_DIR"': ".",
}
_STEP = _pattern(
    r"""\s*(?:(?P<close>\))|\.(?:resolve|absolute|unwrap)\(\)|\.expect\("[^"\n]*"\)|\.parents\[(?P<parents>\d)\]"""
    r"""|(?P<up>\.parent\b(?:\(\))?|,\s*os\.(?:path\.)?pardir)"""
    r"""|(?P<joint>[,/+]|\.join(?:path)?\()\s*["'`](?P<piece>[^"'`\s]{1,300})["'`]"""
    r"""|\}(?P<rest>/[^"'`\s]{1,300}))"""
)
_VARIABLE_SET = _pattern(r"\s*(?:const |let |var )?(\w+)(?:: [\w.]+)? = (?:(?:new )?[\w.:!]+\(\"?)*\Z")
_MOST_VARIABLES = 8
_MOST_EXPANSIONS = 10_000
_OPENED = _pattern(r"(?:\s*\([\w.]+)+")  # the calls that end some text, read backwards

_SPECIFIER = r"""\s*(?:/\*[^*]{0,200}\*/\s*)?["'`]([^"'`\s]{1,300})["'`]"""
_LOADS = [
    _pattern(start + _SPECIFIER)
    for start in (
        "from",
        r"import(?:Actual|\.meta\.resolve)?\s*+\(?",
        r"require(?:Actual|\.resolve)?\s*\(",
        r"ock\(",
        r"<reference\s+(?:path|types)\s*=",
    )
]
_SETUP = _pattern(r"""(?:setupFiles\w*|globalSetup|globalTeardown)["']?\s*:\s*(\[[^\]]{0,2000}|[^,\n]{0,300})""")
_PYTHON_TOKEN = _pattern(
    r"""#.*|"{3}(?:[^"\\]++|\\[\s\S]|"(?!""))*+(?:"{3})?|'{3}(?:[^'\\]++|\\[\s\S]|'(?!''))*+(?:'{3})?"""
    r"""|"(?:[^"\\\n]++|\\[\s\S])*+"?|'(?:[^'\\\n]++|\\[\s\S])*+'?"""
)
_PYTHON_IMPORT = _pattern(r"[\n;:][ \t]*+(?:from[ \t]+([^\s;:]+)[ \t]+)?import\b[ \t]*(\([^()]*|[^\n;]*)")
_PYTHON_LOAD = _pattern(r"""(?:import_module|__import__|importorskip|patch)\(\s*["']([A-Za-z_][\w.]*)["']""")
_PYTEST_PLUGINS = _pattern(r"pytest_plugins\s*=\s*([\[(][^\])]{0,2000}|.*)")
_RUST_INCLUDE = _pattern(r'''(?:include(?:_str|_bytes)?!\s*[(\[{]|path\s*=)\s*r?#*"([^"\n]{1,300})"''')
_GO_HEADER_END = _pattern(r"^(?:func|type|var|const)\b|/\*(?s:.*?)(?:\*/|\Z)|//.*")
_GO_STRING = _pattern(r"""["`]([\w.~/+-]+)["`]""")
_SIBLING_SCRIPT = _pattern(r"""(?:--filter|--workspace|yarn workspace)[ =]\\?["']?([\w@./-]*\w)""")
_ASSIGNMENT = _pattern(r"""^(?:export )?(\w+)[ \t]*[:?]?=[ \t]*["']?(\S{1,300}?)["']?[ \t]*$""")
_EXPANSION = _pattern(r"\$[({]?(\w+)[)}]?")
_ANY_PACKAGE = _pattern(
    r"(?i)\$[({]?(?:[*@<1-9$]|\w{1,3}\b|\w{0,40}(?:dir|pkg|pack|mod|proj|crate|path|target|app|serv))"
)
_COMMAND = _pattern(
    r"""(?:\b(?:cd|pushd) ["']?(?P<folder>[^\s;&"']{1,300})["']? *(?:&&|;)[ \t]*(?:\w+=\S* )*)?(?<![^\s@;&("'])"""
    r"(?:(?:go(?: -C (?P<module>\S+))? run|cargo run|node|tsx|ts-node|bun|deno run|python3?|uv run|bash|sh|source) +"
    r"(?:-\S+ +)*|(?:^[ \t@]*|(?<=[;&(] )|(?<=: \"))(?=\./))"
    r"""["']?(?P<program>[^\s;&|"']{1,300})(?P<arguments>[^\n;&|]{0,300})"""
)


@lru_cache(maxsize=4096)
def is_test(name: str) -> bool:
    """Of a file, a folder, a path or a dotted name."""
    return bool(_TEST.search(name))


def _is_comment(source: str, at: int) -> bool:
    """Whether it is on a line that holds only a comment. Directives and JSDoc's types are not comments."""
    line = source[max(at - 200, 0) : at]
    if at > 200 and "\n" not in line:
        return False
    line = line.rpartition("\n")[2].lstrip()
    if not line.startswith(("//", "* ", "/*", "# ")) or "*/" in line:
        return False
    return not (line.startswith(("//go:", "/// <")) or line == "/// " or line.endswith("{") or "@import" in line)


def _outside_comments(pattern: re.Pattern[str], source: str) -> Iterator[re.Match[str]]:
    return (found for found in pattern.finditer(source) if not _is_comment(source, found.start()))


def _fixed(path: str) -> str:
    """Up to the folder in which a variable or a wildcard begins."""
    variable = _VARIABLE.search(path)
    return path[: variable.start()].rpartition("/")[0] if variable else path


def _literal(path: str) -> _Found:
    """Dots alone are too common to be taken for a folder, unless a variable or a wildcard follows them."""
    fixed = _fixed(path)
    if path.startswith("../") and path.strip("./"):
        yield Reference(Via.PATH, fixed)
    if fixed.strip("./"):
        yield Reference(Via.WORKING_PATH, fixed)


def _climbs(source: str, imported: frozenset[str] = frozenset()) -> _Found:
    for found in _outside_comments(_CLIMB, source):
        path = f"../{found[1]}"
        if path not in imported and source[found.start() - 1 : found.start()] != ".":
            yield from _literal(f"{path}*" if found[2] and path.endswith("/") else path)


def _paths(source: str, imported: frozenset[str] = frozenset()) -> _Found:
    """Paths with `../`, from the file and from the package; paths from the root that exist; and paths built on
    `__dirname`, `__file__` or `CARGO_MANIFEST_DIR`, or put together from pieces.
    """
    yield from _climbs(source, imported)
    quoted = (found[1] for found in _outside_comments(_QUOTED_PATH, source))
    yield from (Reference(Via.WORKING_PATH, path) for path in quoted if path not in imported)
    for pieces in (*_JOINED.findall(source), *_DIVIDED.findall(source)):
        yield from _literal("/".join(piece[1:-1] for piece in re.findall(_PIECE, pieces)))
    for anchor, start in _ANCHORS.items():
        for path in _anchored(source, re.escape(anchor), start, set()) if anchor in source else ():
            if path.startswith(".."):
                yield Reference(Via.WORKING_PATH if anchor.startswith("CARGO") else Via.PATH, path)


def _anchored(source: str, anchor: str, start: str, followed: set[str]) -> Iterator[str]:
    """Where each use of a name for a place leads. A variable that holds a folder above is followed to its own uses."""
    for found in _outside_comments(re.compile(rf"{anchor}(?!\w)(?! *=[^=])", re.ASCII), source):
        line = source[max(found.start() - 200, 0) : found.start()].rpartition("\n")[2]
        if followed and re.search(r"[\w.]\Z", line, re.ASCII):
            continue
        path = _walked(source, found, start)
        if path.strip("./"):
            yield path
        elif (variable := _VARIABLE_SET.match(line)) and len(followed) < _MOST_VARIABLES:
            if variable[1] not in followed:
                followed.add(variable[1])
                yield from list(_anchored(source, variable[1], path, followed)) or [path]
        elif "sys.path" not in line:  # Python's imports are looked for in every folder above
            yield path


def _walked(source: str, anchor: re.Match[str], path: str) -> str:
    """Where an expression such as `Path(__file__).parents[2] / "data"` leads."""
    calls = _OPENED.match(source[max(anchor.start() - 120, 0) : anchor.start()][::-1])
    opened = calls[0][::-1].split("(")[:-1] if calls else []
    at, named, closed = anchor.end(), False, False
    while (step := _STEP.match(source, at)) and at < anchor.end() + 1000:
        at = step.end()
        if step["close"]:
            path += "/.." if opened and opened.pop().endswith("dirname") else ""
            closed = named
        elif piece := step["piece"] or step["rest"]:
            if closed and step["joint"] == ",":  # the next argument of a call around the path
                break
            path, named, closed = f"{path}/{piece}", True, False
        else:
            path += "/.." * (int(step["parents"]) + 1 if step["parents"] else bool(step["up"]))
    return posixpath.normpath(_fixed(path))


def _javascript(source: str) -> _Found:
    """`import`, `require`, mocks, JSDoc's types and `/// <reference>`: by path, by a member's name, or by the `paths`
    and `baseUrl` of a tsconfig in any folder above. Also paths.
    """
    imported = frozenset(found[1] for pattern in _LOADS for found in _outside_comments(pattern, source))
    for specifier in imported:
        name = specifier.partition("?")[0]
        if name.startswith("."):
            yield Reference(Via.IMPORT, _fixed(name) or ".")
        elif "${" in name:
            yield Reference(Via.NODE, f"{name.partition('${')[0]}*")
        elif not name.startswith("node:"):
            yield Reference(Via.NODE, name)
    yield from _setup_files(source)
    yield from _paths(source, imported)


def _setup_files(source: str) -> _Found:
    for listed in _SETUP.findall(source) if "setupFiles" in source or "global" in source else ():
        for path in re.findall(r"""["'](?:<rootDir>)?/?([^"'\s]+)["']""", listed):
            yield Reference(Via.IMPORT, path)
            yield Reference(Via.NODE, path)


def _python(source: str) -> _Found:
    """Imports, also within a shared namespace; `import_module`, `pytest_plugins`, `sys.path`. Also paths."""
    source = _PYTHON_TOKEN.sub(_without_prose, source)
    names = _PYTHON_LOAD.findall(source)
    names += (name for listed in _PYTEST_PLUGINS.findall(source) for name in re.findall(r"[\w.]+", listed))
    for module, listed in _PYTHON_IMPORT.findall("\n" + source.replace("\\\n", " ")):
        for item in filter(None, map(str.split, listed.lstrip("(").split(","))):
            names.append(f"{module}.{item[0]}" if module.strip(".") else module + item[0])
    for name in names:
        dotted = name.lstrip(".").removesuffix("*").rstrip(".")
        if dots := len(name) - len(name.lstrip(".")):
            yield Reference(Via.IMPORT, "./" + "../" * (dots - 1) + dotted.replace(".", "/"))
        elif (top := dotted.partition(".")[0]).isidentifier() and top not in STANDARD_LIBRARY:
            yield Reference(Via.PYTHON, dotted)
    yield from _paths(source)
    if "sys.path" in source:
        added = re.findall(r"""sys\.path\.\w+\([^"'\n]{0,100}["']([\w./-]+)["']""", source)
        yield from (Reference(Via.WORKING_PATH, f"{path}/") for path in added)


def _without_prose(token: re.Match[str]) -> str:
    """Examples in docstrings are not run. Doctests may be, but mostly show how a dependent uses the package."""
    text = token[0]
    return "" if text[0] == "#" or (text.startswith(('"""', "'''")) and "\n" in text) else text


def _rust(source: str) -> _Found:
    """`include_str!`, `include_bytes!`, `include!` and `#[path]`. Also paths."""
    included = frozenset(found[1] for found in _outside_comments(_RUST_INCLUDE, source))
    yield from (Reference(Via.IMPORT, path) for path in included if not path.startswith("/"))
    yield from _paths(source, included)


def _go(source: str) -> _Found:
    """Under `go.work`, imports of another member, or of a module that only another requires. Also paths."""
    end = next((found.start() for found in _GO_HEADER_END.finditer(source) if found[0][0] != "/"), len(source))
    imported = frozenset(_GO_STRING.findall(_GO_HEADER_END.sub("", source[:end])))
    yield from (Reference(Via.GO, path) for path in imported)
    yield from _paths(source, imported)


def _settings(source: str) -> _Found:
    """Paths with `../`, and the files that a test runner is told to set up."""
    yield from _climbs(source)
    yield from _setup_files(source)


def _script(source: str) -> _Found:
    """Paths, the programs that it runs, and the members whose scripts it runs."""
    source = re.sub(r"(?m)^[ \t]*#.*", "", source).replace("\\\n", " ")
    values = dict(_ASSIGNMENT.findall(source))
    source = _EXPANSION.sub(lambda found: values.get(found[1], found[0]), source, count=_MOST_EXPANSIONS)
    yield from _settings(source)
    yield from (Reference(Via.WORKING_PATH, path) for path in _WORD_PATH.findall(source))
    yield from (Reference(Via.MEMBER, name) for name in _SIBLING_SCRIPT.findall(source))
    for command in _COMMAND.finditer(source):
        # `$ROOT/tools` is taken for `tools`. With a variable further on, it is the package under test that is run.
        parts = (re.sub(r"^\$[^/]*/", "", command[part] or ".") for part in ("folder", "module", "program"))
        program = posixpath.normpath("/".join(parts))
        if not _VARIABLE.search(program):
            yield Reference(Via.PATH, program)
            if _ANY_PACKAGE.search(command["arguments"]):
                yield from (Reference(Via.RUN, program), Reference(Via.ROOT_RUN, program))
            for word in re.findall(r"(?<=[ =\"'])[\w.][\w@./-]*", command["arguments"]):
                path = posixpath.normpath(f"{command['folder'] or command['module'] or '.'}/{word}")
                yield from [Reference(Via.RUN_ON, f"{program} {path}")] if "/" in word else []


def _package_json(source: str) -> _Found:
    """What counts in a script, and entry points that are named like tests."""
    yield from _script(source)
    if any(map(is_test, re.findall(r'": "([^" ]*/[^" ]*)"', source))):  # as an entry point
        yield Reference(Via.TEST_CODE, "")


def _executable(source: str) -> _Found:
    """Whatever counts in the language that its `#!` line names."""
    interpreter = source.partition("\n")[0]
    return (_python if "python" in interpreter else _javascript if "node" in interpreter else _script)(source)


def _read(find: Callable[[str], _Found], content: bytes) -> frozenset[Reference]:
    if find is _executable and not content.startswith(b"#!"):
        return frozenset()
    if len(content) > LARGEST_FILE:  # settings of that size are data
        return frozenset([Reference(Via.UNREAD, f"is over {LARGEST_FILE >> 20} MiB")] * (find is not _settings))
    source = content.decode("utf-8-sig", "surrogateescape").replace("\r\n", "\n")
    found = {
        Reference(via, sys.intern(posixpath.normpath(text) if via in FROM_THE_FILE else text))
        for via, text, _ in find(source)
    }
    if any(one.via in (Via.IMPORT, Via.PYTHON, Via.GO) and is_test(one.text) for one in found):
        found.add(Reference(Via.TEST_CODE, ""))
    return frozenset(found)


_ENDINGS: dict[Callable[[str], _Found], str] = {
    _javascript: "js jsx mjs cjs ts tsx mts cts vue svelte astro",
    _python: "py pyi pyx",
    _rust: "rs",
    _go: "go",
    _script: "sh bash zsh mk just Makefile makefile GNUmakefile justfile Justfile project.json tox.ini",
    _package_json: "package.json",
    _settings: "toml ini cfg yml yaml jsonc json5 css scss sass less html proto c h cc cpp hpp Dockerfile",
    _executable: "",
}
_READERS: dict[Callable[[str], _Found], Reader] = {find: partial(_read, find) for find in _ENDINGS}
_BY_ENDING = {ending: _READERS[find] for find, endings in _ENDINGS.items() for ending in endings.split()}
_OTHER_SETTINGS = _pattern(r"\.[\w-]+rc(?:\.json)?|\.env.*|(?!.*[jt]sconfig)(?:.*config.*|angular|deno|nx|turbo)\.json")


@lru_cache(maxsize=4096)
def reader(name: str, *, executable: bool) -> Reader | None:
    """How to read a file of this name, if at all."""
    _, dot, ending = name.rpartition(".")
    if name == "pnpm-lock.yaml":
        return None
    if known := _BY_ENDING.get(name if not dot or name in _BY_ENDING else ending):
        return known if dot or not name.islower() or name.endswith("file") else _READERS[_executable]
    if _OTHER_SETTINGS.fullmatch(name):
        return _READERS[_settings]
    return _READERS[_executable] if executable and not dot else None


def is_script(name: str) -> bool:
    return reader(name, executable=True) in (_READERS[_script], _READERS[_package_json], _READERS[_executable])


def is_data(name: str) -> bool:
    """Whether it is known to be no program, so that reading it brings in nothing else."""
    return name.endswith((".json", ".md", ".txt", ".csv", ".toml", ".lock", ".svg", ".png", ".snap"))
