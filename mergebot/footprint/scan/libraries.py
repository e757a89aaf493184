"""Which entries of a lock file an import may load, whether or not the importer declared them."""

import re
from collections.abc import Collection
from contextlib import suppress
from functools import lru_cache

from packaging.utils import canonicalize_name

from mergebot.footprint.ecosystems.documents import parse_json

_DISTRIBUTIONS = {  # well-known ones whose module has another name
    "attr": "attrs",
    "bs4": "beautifulsoup4",
    "cv2": "opencv",
    "grpc": "grpcio",
    "pil": "pillow",
    "pkg-resources": "setuptools",
    "skimage": "scikit-image",
    "sklearn": "scikit-learn",
}


@lru_cache(maxsize=4096)
def node_package(specifier: str) -> tuple[str, str, str]:
    """The package that it names, the package of that one's types, and the path within."""
    name = "/".join(specifier.split("/")[: 2 if specifier.startswith("@") else 1])
    return name, f"@types/{name.removeprefix('@').replace('/', '__')}", specifier[len(name) :]


def declared_by(manifest: bytes) -> frozenset[str]:
    """What a package.json has installed. A peer may come from anywhere."""
    with suppress(ValueError, RecursionError):
        sections = map(parse_json(manifest).get, ("dependencies", "devDependencies", "optionalDependencies"))
        return frozenset(name for section in sections if isinstance(section, dict) for name in section)
    return frozenset()


def python_libraries(module: str, locked: Collection[str]) -> set[str]:
    """No lock file lists modules, so this goes by name: `yaml` may be PyYAML, and `google.protobuf` protobuf."""
    top, _, rest = module.partition(".")
    written, inner = canonicalize_name(top.strip("_")), canonicalize_name(rest.partition(".")[0])
    name = _DISTRIBUTIONS.get(written, written)
    fits = re.compile(rf"(py|python-|types-|django-?)?{re.escape(name)}(\d|py|-.*)?").fullmatch
    found = {library for library in locked if fits(library)}
    return found | {inner} if found != {name} and inner in locked else found
