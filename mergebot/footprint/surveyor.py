"""Digests for jobs that read the whole tree."""

import hashlib
from collections.abc import Callable, Sequence

from mergebot.config import Config
from mergebot.planning.facts import RequiredCheck
from mergebot.planning.model import Job, Survey


def pull_request_jobs(config: Config, required: Sequence[RequiredCheck]) -> list[Job]:
    """What must pass on the pull request itself. There, as for GitHub, a skip is a pass."""
    own = [RequiredCheck(name) for name, job in config.jobs.items() if job.only]
    return [Job(check.name, app_id=check.app_id, accept_skipped=True) for check in (*own, *required)]


def has_jobs(config: Config, required: Sequence[RequiredCheck]) -> bool:
    return bool(_jobs(config, required))


def _jobs(config: Config, required: Sequence[RequiredCheck]) -> list[Job]:
    apps = {check.name: check.app_id for check in required if check.app_id}
    named = [
        Job(name, app_id=apps.get(name), accept_skipped=job.accept_skipped, expires=job.expires)
        for name, job in config.jobs.items()
        if not job.only
    ]
    return named or [
        Job(check.name, app_id=apps.get(check.name)) for check in required if check.name not in config.jobs
    ]


class Surveyor:
    def __init__(self, read_object: Callable[[str], bytes]) -> None:
        self._read_object = read_object

    def survey(self, tree: str, config: Config, required: Sequence[RequiredCheck] = ()) -> Survey:
        jobs = {job.name: job for job in _jobs(config, required)}
        digests = {
            name: f"sha256:{hashlib.sha256(f'{job!r} {tree}'.encode()).hexdigest()}" for name, job in jobs.items()
        }
        return Survey(tree, jobs, digests)
