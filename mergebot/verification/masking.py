"""Keeps secrets out of reports. Mask a text before cutting or comparing it: half of a secret is not recognised.

Secrets become `***`. They are the values, of four characters or more, of variables whose names look secret or are in
`MERGEBOT_MASK`, also in their common encodings. So are private keys, well-known kinds of token, passwords in URLs,
`Authorization` and `Cookie` headers, and values after names such as `token=`. A secret that a step reads from a file or
a service is masked only if it has one of those shapes or places.
"""

import base64
import json
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping
from urllib.parse import quote, quote_plus, unquote

from mergebot.verification.model import Report
from mergebot.verification.plain import without_escapes

MASK = "***"

_SECRET_NAME = re.compile(
    r"TOKEN(?!IZ)|SECRET|PASSW|PASSPHRASE|CREDENTIAL|COOKIE|AUTHORIZATION|WEBHOOK|CONNECTION_?STRING|_PWD$"
    r"|KEYS?(?:_|$)|(?:^|_)(?:PASS|PW|PAT|AUTH|DSN|JWT|CREDS|BEARER|SALT)(?:_|$)",
    re.IGNORECASE,
)
_POINTS_ELSEWHERE = re.compile(r"_(?:FILE|PATH|DIR|SOCK)$|^GIT_CONFIG_KEY_|IDEMPOTENCY", re.IGNORECASE)
_SWITCHES = {"true", "false", "none", "null"}
_URL_PASSWORD = re.compile(r"://[^\s/:@]{0,256}:([^\s/]{1,2048})@")
_WORDS = "token|secret|password|passwd|passphrase|credentials?|signature|(?:api|access|private|secret|account)[_-]?key"
_WORD_CLUES = ("token", "secret", "passw", "passphrase", "credential", "signature", "key")
_VALUE = r"""(?:"((?:[^"\\\n]|\\.)+)|'([^'\n]+)|([^\s&"',;{\[][^\s&"']*))"""

# Each pattern's last matching group is the secret. It is tried only on texts that hold one of its clues.
_SHAPES: list[tuple[tuple[str, ...], re.Pattern[str]]] = [
    (clues, re.compile(pattern))
    for clues, pattern in [
        (("private key",), r"(?s)-----BEGIN [A-Z ]{0,30}PRIVATE KEY[A-Z ]{0,9}-----((?:(?!-----).){1,20000})"),
        (("private key",), r"(?<![\w+/=\s])([\w+/=\s]+)-----END [A-Z ]{0,30}PRIVATE KEY"),
        (("ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_"), r"((?:gh[pousr]|github_pat)_[\w.-]{20,})"),
        (("glpat-", "npm_", "pypi-", "hf_"), r"(glpat-[\w-]{20,}|(?:npm|hf)_[A-Za-z0-9]{30,}|pypi-Ag[\w-]{30,})"),
        (("dckr_pat_", "hvs.", "ya29.", "dop_v1_"), r"((?:dckr_pat_|hvs\.|ya29\.|dop_v1_)[\w-]{20,})"),
        (("akia", "asia", "aiza"), r"(A[KS]IA[A-Z0-9]{16}|AIza[\w-]{35})"),
        (("xox", "xapp-"), r"((?:xox[a-z]|xapp)-[\w-]{10,})"),
        (("sk-", "k_live_", "k_test_", "whsec_"), r"\b(sk-[\w-]{20,}|(?:[sr]k_(?:live|test)|whsec)_\w{16,})"),
        (("sg.",), r"\b(SG\.[\w-]{20,30}\.[\w-]{20,})"),
        (("eyj",), r"(?<![\w-])(eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*)"),
        (("hooks.slack.com", "/api/webhooks/"), r"(?:hooks\.slack\.com/services|/api/webhooks)/([\w/-]+)"),
        (("://",), _URL_PASSWORD.pattern),
        (("://",), r"://([\w.~%-]{16,2048})(?::[\w-]{0,20})?@"),
        (("?", "&"), r"(?i)[?&](?:key|sig|code|auth|pwd|pass|jwt|session|sessionid|hmac)=([^\s&#\"']+)"),
        (
            ("authorization", "cookie", "x-"),
            r"""(?i)(?:authorization|cookie|\bx-(?!idempotency)[a-z-]{0,30}(?:key|auth))["']?[ \t]{0,9}[:=]"""
            r"""[ \t]{0,9}["']?(?:(?:bearer|basic|token) )?+((?:[^\r\n"']|(?<==)"[^"\r\n]*")+)""",
        ),
        (("bearer ",), r"(?i)\bbearer ([\w.~+/=-]{12,})"),
        (_WORD_CLUES, rf"""(?i)(?:{_WORDS})\\?["']?[ \t]{{0,9}}[:=][ \t]{{0,9}}(?:\\(?="))?{_VALUE}"""),
        (("--",), rf"(?i)--[a-z-]{{0,30}}(?:{_WORDS}) (?!-){_VALUE}"),
        (("-u ", "--user "), r"""(?:\s-u|--user) ["']?[^\s:]{1,256}:(?!\d+\s)([^\s"']+)"""),
    ]
]
_REFERENCE = re.compile(r"\$\{?[A-Z_]+\}?|true|false|null")  # `token=$TOKEN` in a command gives nothing away
# The gate matches a report to its step by these, and they come from the repository or from a hash.
_IDENTIFIERS = {"step", "digest", "definition_digest", "commit"}


class Masker:
    def __init__(self, environ: Mapping[str, str], declared: Iterable[str] = ()) -> None:
        """`declared` names variables that are secret whatever they are called, and so does MERGEBOT_MASK."""
        names = {*declared, *environ.get("MERGEBOT_MASK", "").replace(",", " ").split()}
        self._forms = {form for value in _secrets(environ, names) for form in _forms(value) if form}
        self._patterns: dict[str, re.Pattern[str]] = {}

    def mask(self, text: str) -> str:
        """The text without secrets, and without terminal escapes, which could hide one by splitting it."""
        text = self._masked(text)
        bare = without_escapes(text)
        return text if len(bare) == len(text) else self._masked(bare)

    def report(self, report: Report) -> Report:
        return Report.model_validate(self._within(report.model_dump()))

    def _within(self, value: object) -> object:
        if isinstance(value, dict):
            return {key: item if key in _IDENTIFIERS else self._within(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._within(item) for item in value]
        return self.mask(value) if type(value) is str else value  # not the enums

    def _masked(self, text: str) -> str:
        # Secrets may overlap, so all are found before any is replaced.
        pieces, done = [], 0
        for start, end in sorted([*self._known(text), *_shaped(text)]):
            if start >= done:
                pieces += [text[done:start], MASK]
            done = max(done, end)
        return "".join([*pieces, text[done:]])

    def _known(self, text: str) -> Iterator[tuple[int, int]]:
        for form in self._forms:
            piece = min(len(form) // 2, 12)  # a wrapped line splits at most one of the first two pieces
            if form in text if len(form) < 12 else form[:piece] in text or form[piece : 2 * piece] in text:
                if form not in self._patterns:
                    self._patterns[form] = _pattern(form)
                yield from (match.span() for match in self._patterns[form].finditer(text))


def _pattern(form: str) -> re.Pattern[str]:
    if len(form) < 4:
        return re.compile(rf"(?<!\w){re.escape(form)}(?!\w)")
    wrap = r"(?:\r?\n *)?" if 12 <= len(form) <= 1024 and "\n" not in form else ""
    return re.compile(wrap.join(map(re.escape, form)))


def _shaped(text: str) -> Iterator[tuple[int, int]]:
    lowered = text.lower()
    for clues, pattern in _SHAPES:
        if any(clue in lowered for clue in clues):
            for match in pattern.finditer(text):
                if not _REFERENCE.fullmatch(match[match.lastindex or 0]):
                    yield match.span(match.lastindex or 0)


def _secrets(environ: Mapping[str, str], declared: set[str]) -> Iterator[str]:
    for name, value in environ.items():
        looks_secret = _SECRET_NAME.search(name) and not _POINTS_ELSEWHERE.search(name)
        if name in declared or (looks_secret and len(value.strip()) >= 4 and value.lower() not in _SWITCHES):
            yield from (value, value.strip()) if value.strip() else ()
            yield from (line.strip() for line in value.splitlines() if len(line.strip()) >= 4)
            yield from re.findall(r'":\s*"([^"]{12,})"', value)  # the fields of a JSON credential
        for password in _URL_PASSWORD.findall(value):
            yield from (password, unquote(password)) if len(password) >= 4 else ()


def _forms(value: str) -> Iterator[str]:
    """The ways in which a program may print a value."""
    yield value
    if len(value) < 4:
        return
    raw = value.encode(errors="surrogateescape")
    yield raw.decode(errors="replace")
    for quoted in (quote(raw), quote(raw, safe=""), quote_plus(raw), quote(raw, safe="!*'()")):
        yield from (quoted, re.sub("%..", lambda match: match[0].lower(), quoted))
    yield from (json.dumps(value)[1:-1], json.dumps(value, ensure_ascii=False)[1:-1], repr(value)[1:-1])
    yield from (json.dumps(value)[1:-1].replace("/", "\\/"), shlex.quote(value).strip("'"), raw.hex())
    for encode in (base64.b64encode, base64.urlsafe_b64encode):
        encodings = [encode(raw), encode(raw).rstrip(b"="), encode(raw + b"\n")]
        # Inside a longer text (`user:password`) the encoding depends on where the value starts.
        encodings += [encode(bytes(n) + raw)[(n * 4 + 2) // 3 : (n + len(raw)) * 4 // 3] for n in range(3)]
        for encoded in map(bytes.decode, encodings):
            # Long ones go in overlapping pieces, each short enough to be found across wrapped lines.
            yield from (encoded[max(0, at - 24) : at + 1000] for at in range(0, len(encoded), 1000))
