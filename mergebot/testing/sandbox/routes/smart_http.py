"""Git over HTTP. Packs come from `git upload-pack`; pushes are parsed here, so that rules need no hooks."""

import gzip
import re
import zlib

from mergebot.testing.sandbox import auth, pulls, refs
from mergebot.testing.sandbox.bare import ZERO, BareRepository, GitFailed, git
from mergebot.testing.sandbox.errors import ApiError
from mergebot.testing.sandbox.refs import Refusal, Update
from mergebot.testing.sandbox.routing import Call, Reply, Routes

routes = Routes(surface="git")

_FLUSH = b"0000"
_PUSH_CAPABILITIES = "report-status delete-refs side-band-64k quiet atomic ofs-delta object-format=sha1"
_FETCH_CAPABILITIES = ("version 2", "ls-refs=unborn", "fetch=shallow wait-for-done filter", "object-format=sha1")
_COMMAND = re.compile(r"([0-9a-f]{40}) ([0-9a-f]{40}) (.+)")
_LIST_REFS = ["command=ls-refs", "object-format=sha1", "0001", "peel", "symrefs", "unborn", "0000"]
_BAND_SIZE = 65_000


@routes.on("GET /{repo}/info/refs", "token")
def advertise(call: Call) -> Reply:
    service = call.query.get("service")
    if service not in ("git-upload-pack", "git-receive-pack"):
        raise ApiError(400, "Only git's smart HTTP protocol is served.")
    _admit(call, "write" if service == "git-receive-pack" else "read")
    if service == "git-receive-pack":
        with call.hub.lock:
            lines = [f"{sha} {ref}" for ref, sha in call.repo.bare.refs.items() if not ref.startswith("refs/pull/")]
        first, *rest = lines or [f"{ZERO} capabilities^{{}}"]
        listing = packets(f"{first}\0{_PUSH_CAPABILITIES}", *rest)
    elif "version=2" in call.request.headers.get("git-protocol", ""):
        listing = packets(*_FETCH_CAPABILITIES)
    else:
        _refresh_trials(call)
        listing = git(call.repo.bare.path, "upload-pack", "--stateless-rpc", "--advertise-refs", ".")
    return _result(f"{service}-advertisement", packets(f"# service={service}") + listing)


@routes.on("POST /{repo}/git-upload-pack", "token", writes=False)
def fetch(call: Call) -> Reply:
    _admit(call, "read")
    request, protocol = _body(call), call.request.headers.get("git-protocol", "")
    if b"command=ls-refs" in request and _lists_trial_merges(request):
        _refresh_trials(call)
    if protocol == "version=2" and (prefixes := _prefixes_to_list(request)) is not None:
        with call.hub.lock:
            return _result("git-upload-pack-result", _list_refs(call.repo.bare, prefixes))
    try:
        output = git(call.repo.bare.path, "upload-pack", "--stateless-rpc", ".", stdin=request, protocol=protocol)
    except GitFailed as error:
        output = _packet(f"ERR {str(error).removeprefix('fatal: git ')}".encode())
    return _result("git-upload-pack-result", output)


@routes.on("POST /{repo}/git-receive-pack", "token")
def push(call: Call) -> Reply:
    _admit(call, "write")
    updates, capabilities, pack = _parse_push(_body(call))
    if not updates:  # git probes with an empty request before it sends a large one
        return _result("git-receive-pack-result", b"")
    try:
        call.repo.objects.unpack(pack)
        refused, unpacked = _apply(call, updates, atomic="atomic" in capabilities), "ok"
    except GitFailed:
        refused, unpacked = dict.fromkeys(updates, Refusal("unpacker error")), "index-pack failed"
    outcomes = (f"ng {each.ref} {refused[each].reason}" if each in refused else f"ok {each.ref}" for each in updates)
    report = packets(f"unpack {unpacked}", *outcomes)
    if "side-band-64k" in capabilities:
        report = _band(2, "".join(map(_explanation, refused.values())).encode()) + _band(1, report) + _FLUSH
    return _result("git-receive-pack-result", report)


def _apply(call: Call, updates: list[Update], *, atomic: bool) -> dict[Update, Refusal]:
    """Move the refs that may move, and say why the others did not."""
    refused = {update: refusal for update in updates if (refusal := refs.refusal(call.actor, call.repo, update))}
    if refused and atomic:
        return dict.fromkeys(updates, Refusal("atomic transaction failed")) | refused
    try:
        refs.move(call.hub, call.actor, call.repo, [update for update in updates if update not in refused], "push")
    except GitFailed:  # the names clash with each other
        return dict.fromkeys(updates, Refusal("failed to update ref")) | refused
    return refused


def _explanation(refusal: Refusal) -> str:
    if not refusal.headline:
        return ""
    return f"error: {refusal.headline}\n\n" + "".join(f"- {violation}\n" for violation in refusal.violations)


def _admit(call: Call, level: str) -> None:
    call.params["repo"] = call.params["repo"].removesuffix(".git")
    auth.require(call, f"contents:{level}", level)


def _prefixes_to_list(request: bytes) -> tuple[str, ...] | None:
    """The prefixes in an `ls-refs` of the form that git sends. None for any other request, which is left to git."""
    lines, position = [], 0
    while re.fullmatch(rb"[0-9a-f]{4}", header := request[position : position + 4]):
        end = position + max(int(header, 16), 4)
        lines.append((request[position + 4 : end] or header).decode(errors="replace").removesuffix("\n"))
        position = end
    prefixes = tuple(line.removeprefix("ref-prefix ") for line in lines if line.startswith("ref-prefix "))
    rest = [line for line in lines if not line.startswith(("ref-prefix ", "agent="))]
    return (prefixes or ("",)) if rest == _LIST_REFS else None


def _list_refs(bare: BareRepository, prefixes: tuple[str, ...]) -> bytes:
    """Every fetch starts with this, and most end with it, so it is worth answering without a process."""
    lines = []
    if "HEAD".startswith(prefixes):
        lines.append(f"{bare.refs.get(bare.head, 'unborn')} HEAD symref-target:{bare.head}")
    for ref, sha in bare.refs.items():
        if ref.startswith(prefixes):
            peeled = None if ref.startswith("refs/heads/") else bare.objects.read(f"{sha}^{{}}")
            lines.append(f"{sha} {ref} peeled:{peeled.sha}" if peeled and peeled.sha != sha else f"{sha} {ref}")
    return packets(*lines)


def _lists_trial_merges(request: bytes) -> bool:
    prefixes = re.findall(rb"ref-prefix (\S+)", request)
    return not prefixes or any(re.fullmatch(rb"refs/(pull/(\d+/(merge)?)?)?", prefix) for prefix in prefixes)


def _refresh_trials(call: Call) -> None:
    with call.hub.lock:
        for pull in call.repo.open_pulls():
            pulls.refresh_trial(call.hub, call.repo, pull)


def _body(call: Call) -> bytes:
    try:
        is_compressed = "gzip" in call.request.headers.get("content-encoding", "")
        return gzip.decompress(call.request.body) if is_compressed else call.request.body
    except (OSError, EOFError, zlib.error):
        raise ApiError(400, "The request is not valid gzip.") from None


def _parse_push(request: bytes) -> tuple[list[Update], list[str], bytes]:
    """The ref updates, the capabilities that the client chose, and the pack."""
    updates, capabilities, position = [], [], 0
    while (header := request[position : position + 4]) != _FLUSH:
        if not re.fullmatch(rb"[0-9a-f]{4}", header):
            raise ApiError(400, "The request is not a git push.")
        end = position + int(header, 16)
        line, _, chosen = request[position + 4 : end].decode(errors="replace").rstrip("\n").partition("\0")
        capabilities += chosen.split()
        if command := _COMMAND.fullmatch(line):
            updates.append(Update(command[3], command[1], command[2]))
        position = end
    return updates, capabilities, request[position + 4 :]


def _packet(data: bytes) -> bytes:
    return b"%04x%s" % (len(data) + 4, data)


def packets(*lines: str) -> bytes:
    return b"".join(_packet(f"{line}\n".encode()) for line in lines) + _FLUSH


def _band(number: int, data: bytes) -> bytes:
    return b"".join(_packet(bytes([number]) + data[at : at + _BAND_SIZE]) for at in range(0, len(data), _BAND_SIZE))


def _result(kind: str, body: bytes) -> Reply:
    return Reply(200, body, {"content-type": f"application/x-{kind}", "cache-control": "no-cache"})
