"""Lock files by slice: a package's digest covers only the entries that it resolves to.

Each format's reader lists entries and what they refer to, and `graph` hashes them once:

    lock = PARSERS["uv.lock"](content)
    lock.slice([("services/api", "api")])  # moves when api's dependencies do, and not when web's do
"""

from collections.abc import Callable, Mapping

from mergebot.footprint.locks import cargo, npm, pnpm, uv
from mergebot.footprint.model import Lock

__all__ = ["ECOSYSTEM", "PARSERS"]

MAX_BYTES = 32 * 2**20


def _parser(read: Callable[[str], Lock]) -> Callable[[bytes], Lock | None]:
    def parse(content: bytes) -> Lock | None:
        """None if the file cannot be read, so that it counts whole."""
        if len(content) > MAX_BYTES:
            return None
        try:
            return read(content.decode("utf-8-sig").replace("\r\n", "\n"))
        except (ValueError, RecursionError):  # bad UTF-8, JSON and TOML are ValueErrors, as is Unreadable
            return None

    return parse


PARSERS: Mapping[str, Callable[[bytes], Lock | None]] = {
    "uv.lock": _parser(uv.read),
    "package-lock.json": _parser(npm.read),
    "pnpm-lock.yaml": _parser(pnpm.read),
    "Cargo.lock": _parser(cargo.read),
}

ECOSYSTEM: Mapping[str, str] = {
    "uv.lock": "python",
    "package-lock.json": "npm",
    "pnpm-lock.yaml": "npm",
    "Cargo.lock": "cargo",
}
