"""Which steps and jobs are plainly no tests: they set up, report or tidy. All others may be tests."""

import re

from mergebot.actions.workflows import Step, WorkflowJob

_ACTION = re.compile(
    r"checkout|setup|install|cache|upload|download|login|auth|token|credentials|comment|label|assign|notif|slack|"
    r"codecov|coveralls|report|summary|annotat|deploy|publish|preview|pages|pull-request|pr-title|commitlint|"
    r"changelog|dependency-review|fetch-metadata|paths-filter|changed-files|set-shas|github-script|harden-runner"
)
_COMMAND = re.compile(
    r"(?:(?:then|else|do|sudo)\s+)*(?:(?:echo|printf|cat|cd|ls|mkdir|cp|mv|rm|tar|zip|export|set|gh|jq|exit|fi|done|"
    r"true|apt|apt-get|brew|codecov|coveralls|if \[)(?!\w)|git (?!diff|grep)|"
    r"(?:pip3?|npm|pnpm|yarn) (?:install|ci)\b|$)"
)
_NOT_A_COMMAND = re.compile(r"\\\n|\$\{\{.*?\}\}|\"(?:(?!\$\()[^\"])*\"|'[^']*'")
_FIRST_WORD = re.compile(r"Post |(?i:upload|comment|install|download|publish|report|notify|set ?up)\b")
_NAME = re.compile(
    r"\b(?:upload|comment|label(?:er)?|notify|deploy|publish|preview|title|change ?log|changesets?)\b", re.IGNORECASE
)
_ABOUT_COMMITS = re.compile(r"commit[ -]?(?:lint|messages?)", re.IGNORECASE)
_TESTING = re.compile(r"test|lint|\bspec|\be2e|\btox\b|\bnox\b|\bmypy|\btsc\b|clippy|\bvet\b|verify", re.IGNORECASE)


def is_chore(step: Step) -> bool:
    if step.action and not step.commands:
        return bool(_ACTION.search(step.action))
    commands = [one.strip() for one in re.split(r"\n|&&|\|\|?|;|\$\(", _NOT_A_COMMAND.sub(" ", step.commands))]
    work = " ".join(one for one in commands if not (_COMMAND.match(one) or _ABOUT_COMMITS.search(one)))
    if not work:
        return True
    return not _TESTING.search(work) and sounds_like_a_chore(step.node["name"].text or step.commands)


def is_chore_job(job: WorkflowJob) -> bool:
    work = [step for step in job.steps if not is_chore(step)]
    if sounds_like_a_chore(job.name):
        return not any(_TESTING.search(step.commands or step.action) for step in work)
    return not work and not job.calls


def sounds_like_a_chore(name: str) -> bool:
    """As `Upload test results` does, and `Test the upload` does not."""
    if _FIRST_WORD.match(name) and not re.search(r"\band\b|&", name):
        return True
    return bool(_ABOUT_COMMITS.search(name) or (_NAME.search(name) and not _TESTING.search(name)))
