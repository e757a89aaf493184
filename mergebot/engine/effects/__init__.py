"""Writes to GitHub. Each happens once, or is reported as uncertain."""

from mergebot.engine.effects.ci import CancelRun, DeleteBuildRef, PushBuild
from mergebot.engine.effects.landing import FenceLanding, LandByMerge, LandByPush, PublishCertificate
from mergebot.engine.effects.protocol import ended, perform, perform_together, recall, rule_out, watch
from mergebot.engine.effects.pull_request import (
    ClosePullRequest,
    Comment,
    CreateCheckRun,
    EditCheckRun,
    RemoveLabel,
    RestoreLabel,
)

__all__ = [
    "CancelRun",
    "ClosePullRequest",
    "Comment",
    "CreateCheckRun",
    "DeleteBuildRef",
    "EditCheckRun",
    "FenceLanding",
    "LandByMerge",
    "LandByPush",
    "PublishCertificate",
    "PushBuild",
    "RemoveLabel",
    "RestoreLabel",
    "ended",
    "perform",
    "perform_together",
    "recall",
    "rule_out",
    "watch",
]
