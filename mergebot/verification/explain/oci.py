"""Pairs the blobs of two OCI layouts. They are named by content, so each is renamed for its place in the image."""

import json
import re
from dataclasses import replace
from typing import Any

from mergebot.verification.explain.members import MIB, Member, Members, NotOpened

_ROLES = {"manifests": "manifest", "config": "config", "layers": "layer"}
_BLOB = re.compile(r"blobs/sha\d+/[0-9a-f]{64,128}")
_MAX_NESTING = 6


def roots(members: Members) -> list[str]:
    """The folders that are layouts, each as the prefix of its members' names."""
    marks = (name.removesuffix("oci-layout") for name in members if name.rpartition("/")[2] == "oci-layout")
    return [root for root in marks if f"{root}index.json" in members]


def by_role(members: Members) -> Members:
    layouts = set(roots(members))
    if not layouts:
        return members
    named: Members = {}
    used: set[str] = set()
    for root in sorted(layouts):
        _follow(members, root, f"{root}index.json", f"{root}index.json", named, used, 0)
        for name in (f"{root}manifest.json", f"{root}repositories"):  # `docker save` repeats the digests here
            if name in members:
                named[name] = replace(members[name], follows=True)
    for name, member in members.items():
        if name not in used and name not in named:
            # Blobs that nothing refers to are what an earlier image left behind.
            blob = _BLOB.search(name)
            named[name] = replace(member, follows=True) if blob and name[: blob.start()] in layouts else member
    return named


def _follow(members: Members, root: str, source: str, name: str, named: Members, used: set[str], depth: int) -> None:
    """Add an index, manifest or config without its digests and sizes, then all that it refers to."""
    member, again = members[source], source in used
    used.add(source)
    named[name] = member
    document = None if again or depth > _MAX_NESTING else _document(member)
    if document is None:
        return
    for key, role in _ROLES.items():
        listed = document.get(key)
        descriptors: list[Any] = listed if isinstance(listed, list) else [listed]
        for number, descriptor in enumerate(descriptors, 1):
            digest = descriptor.get("digest") if isinstance(descriptor, dict) else None
            blob = f"{root}blobs/{str(digest).replace(':', '/')}"
            if digest is None or blob not in members:
                continue
            for derived in ("digest", "size", "data"):
                descriptor.pop(derived, None)
            child = (f"{name}/" if depth else root) + (role if key == "config" else f"{role}-{number}")
            if key == "layers":
                used.add(blob)
                named[child] = members[blob]
            else:
                _follow(members, root, blob, child, named, used, depth + 1)
    if isinstance(document.get("rootfs"), dict):
        document["rootfs"].pop("diff_ids", None)
    content = json.dumps(document).encode()
    named[name] = Member("file", len(content), lambda: content, member.facts)


def _document(member: Member) -> dict[str, Any] | None:
    try:
        document = json.loads(member.read()) if member.size <= 4 * MIB else None
    except (ValueError, RecursionError, NotOpened):
        return None
    return document if isinstance(document, dict) else None
