"""The names under which Python can import the code in a package's folder."""

from mergebot.footprint.objects import Kind, of_any_size
from mergebot.footprint.regions import join
from mergebot.footprint.tree import Tree

_SOURCE_FOLDERS = ("src", "lib", "python", "source")
# Nearly every package has these, and none installs them.
_PRIVATE = frozenset({"test", "tests", "docs", "examples", "conftest", "setup", "noxfile", "node_modules"})
_MOST_FOLDERS = 2000


@of_any_size
def _extends_path(content: bytes) -> bool:
    return b"extend_path" in content or b"declare_namespace" in content


def modules(folder: str, tree: Tree) -> frozenset[str]:
    """Its modules and regular packages. Of a namespace, which others may share, those within it."""
    names = set()
    pending = [(folder, ""), *((join(folder, inner), "") for inner in _SOURCE_FOLDERS)]
    for visited, (place, prefix) in enumerate(pending):  # it grows on the way, shallow folders first
        listing = tree.listing(place)
        start = listing.get("__init__.py")
        if prefix and start and not (start.kind is Kind.FILE and tree.objects.parsed(start.oid, _extends_path)):
            names.add(prefix.rstrip("."))
            continue
        for name, entry in listing.items():
            stem, _, ending = name.partition(".")
            if not stem.isidentifier() or stem == "__init__" or (not prefix and stem in _PRIVATE):
                continue
            if ending in ("py", "pyi", "pyx"):
                names.add(prefix + stem)
            elif not ending and entry.kind is Kind.FOLDER and visited < _MOST_FOLDERS:
                pending.append((join(place, name), f"{prefix}{name}."))
    return frozenset(names)
