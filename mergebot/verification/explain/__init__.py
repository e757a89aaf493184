"""Why two runs' outputs differ. Any difference yields at least one finding.

`content` opens archives (`archives`, `oci`) down to texts and binaries, `text` names the cause of each changed
line, and `differences` gathers them: one finding for each cause in each output.
"""

from pathlib import Path

from mergebot.verification.explain import oci, text
from mergebot.verification.explain.content import Comparison
from mergebot.verification.explain.differences import Difference, Hints, RunHints, gather
from mergebot.verification.explain.members import Members, in_folder, same_content
from mergebot.verification.model import Cause, Finding, Question

__all__ = ["Hints", "RunHints", "compare_members", "compare_text", "compare_trees"]


def compare_trees(first: Path, second: Path, question: Question, hints: Hints) -> list[Finding]:
    """Compare everything in two folders. It pairs OCI blobs and renamed files, and groups findings."""
    return gather(compare_members(in_folder(first), in_folder(second), hints), question, hints.masker)


def compare_text(
    where: str, first: str, second: str, question: Question, hints: Hints, *, listing: bool = False
) -> list[Finding]:
    """Compare two unmasked texts. In a `listing` of outside state, an added line is a second resource."""
    return gather([text.compare(where, first, second, hints, listing=listing)], question, hints.masker)


def compare_members(first: Members, second: Members, hints: Hints) -> list[list[Difference]]:
    """The differences in each output, not yet gathered into findings."""
    found = Comparison(hints).listings("", first, second)
    # A layout is one output. Its documents were compared without their digests, so check that nothing hid there.
    for root in oci.roots(first):
        inside = [each for name in list(found) if name.startswith(root) for each in found.pop(name)]
        names = {name for name in (*first, *second) if name.startswith(root)}
        if not inside and not all(n in first and n in second and same_content(first[n], second[n]) for n in names):
            summary = "The image is the same, but its manifests are written differently."
            inside = [Difference(Cause.UNKNOWN, f"{root}index.json", summary)]
        found[root] = inside
    return list(found.values())
