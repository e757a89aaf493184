"""Finds what can change while every digest stays the same: images, actions and requirements that are not pinned.

- An `image` is pinned by `@sha256:…`. Images are sought in `FROM`, `COPY --from` and `RUN --mount=from=` of Dockerfiles
  and Containerfiles, in Compose files, in a workflow's `container` and `services`, and after `docker://`.
- An `action` is pinned by a full commit SHA or a local path. Actions are sought in workflows and in any `action.yml`.
- A `requirement` is pinned by `==` without a wildcard, also in a `-c` or `-r` file, by an address with a commit SHA or
  a hash, or by a local path. They are sought in `.txt` and `.in` files with `requirements` in their name or folder.
- A `lock` is missing if a `pyproject.toml`, `package.json`, `Cargo.toml` or `go.mod` has outside dependencies, and no
  tracked lock file lies beside it or at the root of its workspace.

Variables take their defaults, and `${{ matrix.KEY }}` each value that the matrix lists. Commands such as `apt-get
install`, runner images, Kubernetes manifests and submodules are not looked at, nor whether a lock file is current.
"""

from mergebot.footprint.ecosystems.model import Finding, Unchecked
from mergebot.onboarding.pins.search import Report, find_pins
from mergebot.onboarding.pins.tracked import TrackedFiles

__all__ = ["Finding", "Report", "TrackedFiles", "Unchecked", "find_pins"]
