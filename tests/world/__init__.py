"""A small world for stories: the real bot, the sandbox over HTTP, real git, and a clock that tests turn."""

from tests.world.world import World

__all__ = ["World"]
