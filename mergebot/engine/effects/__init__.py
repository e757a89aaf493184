"""Writes to GitHub, and notifications. Each happens once, or is reported as uncertain."""

from mergebot.engine.effects.ci import CancelRun, DeleteBuildRef, PushBuild, RerunFailedJobs
from mergebot.engine.effects.landing import (
    Countermanded,
    FenceLanding,
    LandByMerge,
    LandByPush,
    PublishCertificate,
    may_be_pending_until,
    poll_merge,
)
from mergebot.engine.effects.notification import Notify, intend_to_notify
from mergebot.engine.effects.protocol import (
    Effect,
    ended,
    flag_uncertain,
    perform,
    perform_together,
    recall,
    rule_out,
    watch,
)
from mergebot.engine.effects.pull_request import (
    CloseIssue,
    ClosePullRequest,
    Comment,
    CreateCheckRun,
    CreateReport,
    EditCheckRun,
    EndOldCheckRun,
    RemoveLabel,
    RestoreLabel,
    Retarget,
)

__all__ = [
    "CancelRun",
    "CloseIssue",
    "ClosePullRequest",
    "Comment",
    "Countermanded",
    "CreateCheckRun",
    "CreateReport",
    "DeleteBuildRef",
    "EditCheckRun",
    "Effect",
    "EndOldCheckRun",
    "FenceLanding",
    "LandByMerge",
    "LandByPush",
    "Notify",
    "PublishCertificate",
    "PushBuild",
    "RemoveLabel",
    "RerunFailedJobs",
    "RestoreLabel",
    "Retarget",
    "ended",
    "flag_uncertain",
    "intend_to_notify",
    "may_be_pending_until",
    "perform",
    "perform_together",
    "poll_merge",
    "recall",
    "rule_out",
    "watch",
]
