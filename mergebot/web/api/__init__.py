"""The JSON API, which docs/reference/api.md describes."""

from mergebot.web.api.app import PREFIX, create_api

__all__ = ["PREFIX", "create_api"]
