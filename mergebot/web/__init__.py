"""The HTTP server."""

from mergebot.web.app import create_app

__all__ = ["create_app"]
