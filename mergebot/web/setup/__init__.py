"""What `mergebot serve` shows until it has an App.

    the one-time link -> a form -> GitHub creates the App -> /setup/callback -> the bot starts -> GitHub installs it

Opening the link trades its token for a cookie, and every later step needs that cookie, also after a restart. Once the
bot has started, the dashboard answers at these addresses, and nothing can be changed through them.
"""

from mergebot.web.setup.server import Setup

__all__ = ["Setup"]
