"""`mergebot init`: from a repository as it is, to a config and a patch for its workflows.

    reading    the only I/O: workflows from the working tree, packages and history from git
    patching   which workflows test, and their text once they run on builds (triggers, adapting, steps)
    checks     the checks that a build then gets, under GitHub's names
    mapping    those checks as jobs, narrowed by path filters (selections) and by packages (attribution)
    wiring     the guards that skip what a build's plan leaves out (callers)
    own_runs   the jobs for which a pull request's own run counts
    coverage   which tests then run on builds, and why the rest do not
    rendering  the commented config

The jobs come from the workflows *as patched*, read back from their text. So the config names no check that the
patch failed to bring about.
"""

from mergebot.onboarding.proposal import Proposal, propose
from mergebot.onboarding.reading import OnboardingError, read_project, work_tree

__all__ = ["OnboardingError", "Proposal", "propose", "read_project", "work_tree"]
