"""How to compute a tree's digests. Working that out is the slow half, and most changes leave it as it was.

A job's digest is `sha256:` and a hash of the job's name, its package, its entry in the config less `expires`, and all
that it reads. A file counts by its path, content and mode, and a submodule by its commit. Digests are the same on every
machine, and work in SHA-1 and SHA-256 repositories. A path is *unclaimed* if it is in no package and is not ignored.

- A job with no keys reads the whole tree, less `ignore` and `filtered_out`.
- With `package` or `each`, it reads that package, all that the package needs, and the unclaimed paths less `prose`.
- `inputs` adds those paths, ignored or not, and what the manifests among them depend on. With no package, the job reads
  just those and the unclaimed paths.
- `paths` alone is exactly what the job reads, less `ignore`. With a package, the job reads nothing outside them.
- With `rest`, it reads what no other job of its `workflow` reads, less `ignore`.
- It reads the whole tree if its package is missing or in doubt, or if `each` matches no package.
- Every job also reads the config, the workflows, the local actions and other CI systems' files at the top of the
  repository. One that names its `workflow` reads no workflows but that one and those that it calls. If it has `paths`
  or `rest` too, it reads only the config, those workflows and the local actions that they use.

A change that is not ignored and moves no digest runs the *fallback jobs*, and so does one to a package or a workflow
that no job reads, or one that makes a job disappear. They are the whole-tree jobs, or else all jobs. Each then needs
evidence for a wider digest, which also covers every file that is not ignored, and the certificate shows that one.
"""

import json
from collections.abc import Sequence
from hashlib import sha256

from mergebot.config import Config
from mergebot.footprint.inputs import ALL_PATHS, Inputs
from mergebot.footprint.jobs import JobSpec, expand
from mergebot.footprint.layout import Layout
from mergebot.footprint.parts import Closures, Part, combined, own_hash
from mergebot.footprint.regions import Source
from mergebot.footprint.scan.summaries import Summaries
from mergebot.footprint.tree import Tree, TreeFiles
from mergebot.planning.facts import RequiredCheck
from mergebot.planning.model import Fallback, Survey


def heading(spec: JobSpec) -> bytes:
    """What a digest covers besides the job's inputs."""
    entries = sorted((demand.entry, demand.package or "") for demand in spec.demands)
    return json.dumps(["mergebot", 1, spec.job.name, entries]).encode()


def digest(heading: bytes, inputs: bytes) -> str:
    return f"sha256:{sha256(heading + inputs).hexdigest()}"


def _fallback_jobs(specs: Sequence[JobSpec]) -> list[str]:
    """The jobs that test what no job reads: the whole-tree ones, or else all.

    None is needed beside a whole-tree job that names no workflow, or whose `paths` are all, since that one reads
    everything.
    """
    whole = [(spec.job.name, one) for spec in specs for one in spec.demands if one.whole_tree]
    if any(one.paths == ALL_PATHS or not (one.workflow or one.paths) for _, one in whole):
        return []
    return [name for name, one in whole if not one.paths] or [spec.job.name for spec in specs]


class Recipe:
    def __init__(
        self, files: TreeFiles, config: Config, required: Sequence[RequiredCheck], format: int, summaries: Summaries
    ) -> None:
        self._files, self._config, self._required = files, config, tuple(required)
        self.layout = Layout(files, config)
        self.inputs = Inputs(files, self.layout, format, summaries)
        specs, warnings = expand(config, required, self.layout.packages)
        self._jobs = {spec.job.name: spec.job for spec in specs}
        self._headings = {spec.job.name: heading(spec) for spec in specs}
        roots = {spec.job.name: [root for one in spec.demands for root in self.inputs.roots(one)] for spec in specs}
        self.roots = {name: list(dict.fromkeys(some)) for name, some in roots.items()}
        rests = [spec.job for spec in specs if any(one.rest for one in spec.demands)]
        for workflow in {job.workflow for job in rests if job.workflow}:
            others = (job.name for job in self._jobs.values() if job.workflow == workflow and job not in rests)
            self.inputs.leave_to_rest(workflow, (root for name in others for root in self.roots[name]))
        reached = self.inputs.reached_from(root for some in self.roots.values() for root in some)
        self._closures = Closures(reached)
        self._fallback = _fallback_jobs(specs) if format >= 2 else []
        self.unread = self.inputs.unread(reached) if self._fallback else Part()
        self.warnings = [*self.layout.warnings, *sorted(self.inputs.scan.warnings), *warnings]
        if specs and (untested := ", ".join(self.inputs.unread_packages(reached))):
            self.warnings.append(f"No job reads {untested}, so a change there runs every job. Add a job for it.")
        if files.too_large:
            self.warnings.append("The tree has too many manifests and links, so every job reads all of it.")

    def suits(self, tree: Tree, config: Config, required: Sequence[RequiredCheck]) -> bool:
        return self._required == tuple(required) and self._config == config and self._files.answers_alike(tree)

    def survey(self, tree: Tree) -> Survey:
        hashes = self._closures.hashes(tree)
        digests = {
            name: digest(self._headings[name], combined([hashes[root] for root in roots]))
            for name, roots in self.roots.items()
        }
        if not self._fallback:
            return Survey(tree.oid.hex(), self._jobs, digests)
        whole = own_hash(Part([Source("").less(self.layout.ignored)]), tree)
        widened = {name: digest(digests[name].encode(), whole) for name in self._fallback}
        return Survey(tree.oid.hex(), self._jobs, digests, Fallback(own_hash(self.unread, tree), whole, widened))
