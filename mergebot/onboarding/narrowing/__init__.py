"""Makes a test command for the whole repository test only the packages that a build needs.

    shell      a script's simple commands
    commands   what one command is to narrowing, seen through `make` and the scripts of package.json
    hazards    settings of the repository under which leaving packages out could go wrong
    jobs       which jobs of the workflows are narrowed, their edits, and why the others are not
    script/    the parts of the shell script that the patch adds

The patch puts the script before the command, on builds alone. The script never chooses what to test. It only takes away
the folders that the build's message spares, so whatever nobody thought of still runs. It keeps to POSIX
`sh`, for the sake of macOS.
"""

from mergebot.actions.guards import SCRIPT
from mergebot.onboarding.narrowing.jobs import discoveries, narrow

__all__ = ["SCRIPT", "discoveries", "narrow"]
