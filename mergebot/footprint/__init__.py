"""The jobs of a tree, and the digest of what each one reads."""

from mergebot.footprint.surveyor import Surveyor, has_jobs, pull_request_jobs

__all__ = ["Surveyor", "has_jobs", "pull_request_jobs"]
