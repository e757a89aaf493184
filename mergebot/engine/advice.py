"""The doctor's advice, added to a reason at the moment when its cause bites."""

from mergebot.diagnosis import rules
from mergebot.diagnosis.findings import advised
from mergebot.engine.context import Context
from mergebot.github import GitHubError
from mergebot.planning import landing
from mergebot.planning.model import Method
from mergebot.planning.reasons import Ejection, Reason


def refused_landing(context: Context, refusal: str, method: Method) -> Reason:
    try:
        context.repo.refresh()
        branch_rules = context.repo.branch_rules(context.queue.base)
    except GitHubError:
        return Ejection.MERGE_REFUSED(refusal=refusal, advice=landing.advice_on(refusal))
    found = [*rules.on_the_base(branch_rules, method), *rules.on_method(method, context.repo.facts, branch_rules)]
    advice = advised("", rules.behind(refusal, found)).strip()
    return Ejection.MERGE_REFUSED(refusal=refusal, advice=advice or landing.advice_on(refusal))
