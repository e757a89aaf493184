"""The jobs of a tree, and the digest of what each one reads.

    surveyor = Surveyor(git.read_object)
    surveyor.survey(tree, config).digests  # {"test (api)": "sha256:...", ...}
    surveyor.explain(base, head, config).jobs  # {"test (api)": Reason(through=..., paths=...)}

Manifests and the config give a `layout` of packages, and from that come the `jobs`. `inputs` says what each job
reads, as a graph of `parts`, to which the `scan` of the source adds edges. A `recipe` keeps all that for as long as no
manifest or edge changes, and hashes any tree by it.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mergebot.footprint.explanation import Explanation, Reason
    from mergebot.footprint.jobs import has_jobs, pull_request_jobs
    from mergebot.footprint.layout import Layout, PackageInfo
    from mergebot.footprint.surveyor import Surveyor

__all__ = ["Explanation", "Layout", "PackageInfo", "Reason", "Surveyor", "has_jobs", "pull_request_jobs"]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """Loaded on first use: `mergebot run` needs only `globs`, and the rest takes longer than a whole hit."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        modules = (import_module(f"{__name__}.{one}") for one in ("jobs", "layout", "explanation", "surveyor"))
        return next(getattr(module, name) for module in modules if hasattr(module, name))
