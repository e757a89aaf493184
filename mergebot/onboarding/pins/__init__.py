"""Finds what can change while every digest stays the same: images, actions and requirements that are not pinned."""

from mergebot.footprint.ecosystems.model import Finding, Unchecked
from mergebot.onboarding.pins.search import Report, find_pins
from mergebot.onboarding.pins.tracked import TrackedFiles

__all__ = ["Finding", "Report", "TrackedFiles", "Unchecked", "find_pins"]
