"""What a config tells the scheduler."""

from calendar import timegm
from zoneinfo import ZoneInfo

from mergebot.config.model import Config
from mergebot.config.times import when
from mergebot.planning.freezes import Window
from mergebot.planning.model import DAY, Quarantine
from mergebot.planning.scheduler import Policy


def policy_of(config: Config, *, batch: int) -> Policy:
    """`batch` is given, since it also depends on how changes land."""
    return Policy(
        runners=config.runners,
        retries=config.retries,
        batch=batch,
        patience=config.patience,
        only_flaky=config.retry_only_flaky,
        retries_per_author=config.budget.author,
        retries_per_queue=config.budget.queue,
    )


def windows_of(config: Config) -> list[Window]:
    return [Window(when(one.start, one.end, one.days), ZoneInfo(one.zone), one.reason or "") for one in config.freeze]


def quarantine_of(config: Config) -> list[Quarantine]:
    """An entry lasts to the end of its day."""
    return [Quarantine(timegm(one.until.timetuple()) + DAY, one.job, one.test) for one in config.quarantine]
