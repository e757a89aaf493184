"""The dashboard. `routes` lists its pages and who may have each, and `visit` is the only way to a repository."""

from mergebot.web.dashboard.routes import add_dashboard

__all__ = ["add_dashboard"]
