"""The demo: the real bot in a child process, the sandbox for GitHub, and a story told by acting on them.

A scene does what a maintainer would, through git and REST, and then states what the sandbox shows. It never
looks inside the bot, so the demo doubles as a black-box test. To add one, write a function of the `Stage` and
append it to `scenes.SCENES`.
"""

from mergebot.testing.demo.errors import DemoFailed, UnusablePort, UnusableProject
from mergebot.testing.demo.history import replay_history
from mergebot.testing.demo.scenes import tour_the_shop

__all__ = ["DemoFailed", "UnusablePort", "UnusableProject", "replay_history", "tour_the_shop"]
