"""The keys of the config file."""

import re
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from mergebot.planning.model import DAY, Method

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def _seconds(value: object) -> float:
    match = re.fullmatch(r"(\d{1,6})\s*([smhd])", str(value).strip().lower())
    if not match:
        raise ValueError("write a number and a unit, such as 90s, 30m, 12h or 7d")
    return int(match[1]) * _UNITS[match[2]]


Duration = Annotated[float, BeforeValidator(_seconds), Field(gt=0)]


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class PackageConfig(_Section):
    paths: tuple[str, ...] = ()
    needs: tuple[str, ...] = ()


class JobConfig(_Section):
    each: Literal["package"] | tuple[str, ...] | None = None
    package: str | None = None
    inputs: tuple[str, ...] = ()
    checks: tuple[str, ...] = ()
    workflow: str | None = None
    reuse_pull_request: bool = False
    only: Literal["pull_request"] | None = None
    accept_skipped: bool = False
    expires: Duration = DAY


class TimeoutsConfig(_Section):
    start: Duration = 10 * 60
    finish: Duration = 2 * 60 * 60


class Config(_Section):
    # GitHub's filter for labels splits on commas.
    label: str = Field("merge-queue", pattern=r"^[^,]{1,50}$")
    method: Method | None = None
    runners: int = Field(20, ge=1)
    timeouts: TimeoutsConfig = TimeoutsConfig()
    ignore: tuple[str, ...] = ()
    packages: dict[str, PackageConfig] = {}
    jobs: dict[str, JobConfig] = {}
