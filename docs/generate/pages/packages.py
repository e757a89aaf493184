import inspect

from docs.generate.markdown import bullets, code, table
from docs.generate.source import docstring, members, sentence
from mergebot import junit
from mergebot.config.values import USUAL_KINDS
from mergebot.footprint import pipelines, slices
from mergebot.footprint.ecosystems import ECOSYSTEMS, assembly
from mergebot.footprint.scan import reach, references
from mergebot.onboarding.narrowing.commands import Tool
from mergebot.onboarding.patch import Obstacle
from mergebot.verification.artifacts import outcomes, records


def as_list(paragraphs):
    """Each begins with a label and a colon."""
    return bullets(*("**{}:** {}".format(*" ".join(one.split()).split(": ", 1)) for one in paragraphs))


def kinds():
    yield "## Kinds of package"
    yield (
        f"The config's `discover` lists the kinds to look for. The default is {code(*USUAL_KINDS)}. These rules hold "
        "for every kind:"
    )
    yield from docstring(assembly)[1:]
    yield "Below, an *edge* is a dependency of one package on another, and a *member* is a package of a workspace."
    for name, ecosystem in ECOSYSTEMS.items():
        summary, *covered = docstring(inspect.getmodule(ecosystem.read))
        yield f"### `{name}`"
        yield summary
        yield as_list(covered)


def scan():
    yield "## The scan"
    yield (
        "A package can use a sibling that its manifest does not name. So mergebot searches its files, less those in "
        "`ignore`, for the patterns below. `mergebot footprint` names the file that makes such an edge."
    )
    files = {find: code(*names.split()) or "Executables with no ending" for find, names in references._ENDINGS.items()}
    yield table(["Files, by ending or name", "What counts"], [(files[one], docstring(one)[0]) for one in files])
    yield '"Also paths" means these. ' + docstring(references._paths)[0]
    yield "This is what a find adds to a package's inputs:"
    yield from docstring(reach)[1:]
    yield from docstring(references)[1:]


def lock_files():
    yield "## Lock files"
    yield (
        "A package's digest covers only a *slice* of its workspace's lock file: the file's settings, the entries that "
        "the package resolves to, and those that the workspace's root resolves to. There is nothing to configure."
    )
    yield from docstring(slices)[1:]
    yield "Each format below lists what is *followed* from a package to find its entries, and what counts for all."
    for ecosystem in ECOSYSTEMS.values():
        for name, read in ecosystem.slicers.items():
            module = inspect.getmodule(read)
            yield f"### `{name}`"
            yield from docstring(read if module is inspect.getmodule(ecosystem.read) else module)


def narrowed():
    yield "## Narrowed commands"
    yield (
        "After `mergebot init --apply`, a build runs these commands without the tests of the packages that its plan "
        "spares. All else runs, such as tests outside packages, and folders whose names have other characters than "
        "letters, digits and `_.@/-`. `init` sees through a script of `package.json` to its last command, and through "
        "a Makefile's targets to `go test` and `cargo test`."
    )
    commands = (words.partition(": ") for _, words in members(Tool))
    yield table(["Command", "On a build"], [(command, sentence(what)) for command, _, what in commands])
    yield "`init` leaves a job whole, or keeps a whole-tree job beside the packages' jobs, for these reasons:"
    yield table(["Why", "Remedy"], [(sentence(one.why), sentence(one.remedy)) for one in Obstacle])


def test_reports():
    yield "## Test reports"
    yield "To name failing tests, and to waive those in quarantine, the bot reads JUnit XML in a job's artifacts."
    yield from docstring(junit)[2:]
    yield "When the gate or `mergebot verify` compares two runs, a test report counts only by how its tests ended."
    yield from docstring(inspect.getmodule(outcomes))[2:]
    yield (
        f"Other records of a run may differ: {'; '.join(records.Record)}. "
        "An archive of such files, such as `test-reports.tar.gz`, is opened."
    )
    yield from docstring(records)[1:]


def other_systems():
    yield "## Other CI systems"
    yield (
        "At the top of a repository, every job reads these files, and a change to them needs the gate's approval. "
        "The patterns are [globs](config.md#globs). Add a pipeline that lies elsewhere to `gate.paths`."
    )
    rows = [(name[0].upper() + name[1:], code(*globs.split())) for name, globs in pipelines._BY_SYSTEM.items()]
    yield table(["System", "Files"], rows)
    yield f"These need the gate's approval in any folder: {code(*pipelines.ANYWHERE)}."


def page():
    yield "# Packages"
    yield (
        "mergebot finds packages, and what each needs, by reading manifests and source from git. It runs no code. "
        "Declare whatever it misses under [`packages`](config.md#packages) in the config. "
        "[Limits](limits.md#packages-and-lock-files) says how large those files may be."
    )
    for section in kinds, scan, lock_files, narrowed, test_reports, other_systems:
        yield from section()
