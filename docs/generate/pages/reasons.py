import ast
import inspect
import re
from types import SimpleNamespace

from docs.generate.markdown import table
from docs.generate.source import described, docstring, groups, members, nodes, notes
from mergebot.diagnosis import findings, omissions
from mergebot.github import protection
from mergebot.planning import limits, status
from mergebot.planning.ci import verdicts
from mergebot.planning.model import Job, Outcome
from mergebot.planning.next_steps import next_step
from mergebot.planning.reasons import Ejection, Landing, Wait, Withdrawal, _Words
from mergebot.planning.scheduler.places import Place, Standing, hold_on
from mergebot.store.holdups import Holdups

SHA = "0b1e5f2c9a7d" * 3 + "0b1e"
EXAMPLES = {
    **dict.fromkeys(("lacking", "threads"), 2),
    **dict.fromkeys(("limit", "count", "commits", "files", "requests"), "N"),
    **dict.fromkeys(("base", "trunk"), "main"),
    **dict.fromkeys(("head", "commit", "since", "tip"), SHA),
    **dict.fromkeys(("url", "advice", "note"), ""),
    "parent": 6,
    "other": 5,
    "quoted": '"renovate[bot]"',
    "actor": "ada",
    "bot": "renovate[bot]",
    "people": ["ada"],
    "paths": ["FILE"],
    "checks": ["unit"],
    "names": ["deploy"],
    "tests": ["test_cart::test_total"],
    "jobs": [("unit", 0.1, 2)],
    "job": "unit",
    "step": "deploy",
    "labels": ["merge-squash", "merge-rebase"],
    "label": "merge-when-ready",
    "method": "squash",
    "cycle": [6, 7, 6],
    "date": 1_924_938_000,
    "lacks": ["…"],
    "waivable": True,
    "command": "git rebase --onto …",
    "result": "Check `unit` failed.",
}
COMMONEST = {"DRAFT", "GATE", "CONFLICTS", "JOB_FAILED"}  # their groups come first
OTHERS = {"numbers": [6], "people": ["ada"], "instead": ["merge"]}


class Example(_Words):
    """A detail that has no example is shown by its name."""

    def get_value(self, key, args, kwargs):
        return kwargs.get(key, OTHERS if key == "others" else EXAMPLES.get(key, key.upper()))

    def format_field(self, value, spec):
        if value is OTHERS:
            value = OTHERS[spec]
        return value if value == "N" else super().format_field(value, spec)


def build_results():
    job, check = Job("unit"), SimpleNamespace(name="unit", url="", at=0)
    ended = SimpleNamespace(busy=False, runs=[], names=["lint"])
    results = [
        verdicts._overdue(job, ended, verdicts.Timeouts(), None, 0, ["unit"]),
        verdicts._overdue(job, SimpleNamespace(busy=True), verdicts.Timeouts(), None, 0, []),
        verdicts._result(Outcome.UNPROVEN, check, "ended as skipped"),
        verdicts._result(Outcome.INTERRUPTED, check, "ended as cancelled"),
        verdicts._result(Outcome.INTERRUPTED, check, "lost its runner"),
        omissions.Skip("unit", "Run the tests"),
    ]
    return [{"result": one.reason} for one in results]


# The causes whose words come from elsewhere.
RULES = (protection._LOCKED, protection._NATIVE_QUEUE, protection._NO_DECISION, protection._cannot_judge("RULE"))
ALARM = {"alarm": "#6 landed as …, whose files are not those that were tested …"}
VARIANTS = {
    Wait.BASE_IS_CLOSED: [{"rule": rule} for rule in RULES],
    Wait.ALARM: [ALARM],
    Ejection.PARENT_MERGED_ELSEWHERE: [{"base": "develop"}],
    Landing.WRONG_TREE: [ALARM],
    Ejection.TOO_MANY: [{"excess": limits.too_many("reviews", limits.LISTED)}],
    Ejection.UNPROVEN: build_results(),
}


def messages(cause):
    texts = (Example().format(cause.value, **details) for details in VARIANTS.get(cause, [{}]))
    return [re.sub(r"\n+", "<br>", text) for text in texts]


def what_ends(cause):
    return notes(Wait)[cause.name] or "Do as it says."


def what_next(cause):
    step = next_step(cause, label="merge-queue", labelled_by="", author="", lapsed=False)
    return step or notes(type(cause))[cause.name]


def grouped(kind, column, remedy):
    for heading, names in sorted(groups(kind).items(), key=lambda group: COMMONEST.isdisjoint(group[1])):
        yield f"### {'Waiting' if kind is Wait else 'Removed'}: {heading[0].lower()}{heading[1:]}"
        causes = [kind[name] for name in names]
        rows = [(text, described(one.name, remedy(one))) for one in causes for text in messages(one)]
        yield table(["The check run says", column], rows)


def titles():
    functions = (one for one in vars(status).values() if inspect.isfunction(one) and one.__module__ == status.__name__)
    for function in functions:
        given = [one.args[0] for one in nodes(function, ast.Call) if ast.unparse(one.func) == "Status"]
        given += [one.value for one in nodes(function, ast.keyword) if one.arg == "title"]
        if names := sorted({one.value for title in given for one in ast.walk(title) if isinstance(one, ast.Constant)}):
            yield ", ".join(names), docstring(function)[0]


def queued():
    yield "### Queued, and not landed yet"
    yield (
        "The summary has one of these sentences, as it stood when the check run was last written. "
        "`mergebot explain` and the dashboard give the current one."
    )
    ends = notes(Standing)
    rows = [(Place(7, one, conflicts_with=6).reason, described(one.name, ends[one.name])) for one in Standing]
    yield table(["The check run says", "What ends it"], rows)
    yield "More sentences may follow, about its *lane*: the queued changes that share a job with it."
    lane = [
        (
            {"behind": (5, 6)},
            "Those are ahead in its lane. It lands once they have landed or left, even if it has passed.",
        ),
        ({"batch": (6,)}, "One build tests them together, since runners are short."),
        ({"passed": (5,)}, "The scheduler moved it forward. A label or an order for priority does that too."),
        ({"overdue": True}, "It has been queued for longer than the config's `patience`."),
    ]
    alone = Place(7, Standing.PROVEN).reason
    rows = [(Place(7, Standing.PROVEN, **given).reason.removeprefix(alone), meaning) for given, meaning in lane]
    yield table(["The check run says", "Meaning"], rows)
    yield "### Paused or frozen"
    freeze = SimpleNamespace(reason="Holidays", local_until="TIME", hotfix_label="hotfix")
    holds = {True: hold_on("main", "ada", "Cutting the release", None), False: hold_on("main", "", "", freeze)}
    shown = [status.held(status.Status("", ""), hold, paused=paused) for paused, hold in holds.items()]
    yield table(["Title", "The check run says"], [(one.title, one.summary) for one in shown])
    yield "### The whole queue"
    yield "The dashboard names whatever holds up a whole queue. A change that is held up has no estimate."
    badges = (words.partition(": ") for words in notes(Holdups).values() if words)
    yield table(["Badge", "Cause"], [(badge, cause[0].upper() + cause[1:]) for badge, _, cause in badges])


def page():
    yield "# Reasons"
    yield (
        "The check run `mergebot` says where a pull request stands, and why. Search this page for a few of its words. "
        "Names and numbers here are examples, and [Limits](limits.md) has the real value of each limit. "
        "[Landing a pull request](../how-to/land.md) is the guide."
    )
    yield "## The check run's titles"
    yield table(["Title", "Meaning"], titles())
    yield "## Why a pull request waits"
    yield (
        "Under the title Waiting, it keeps its label and joins the queue by itself once the reason is gone. "
        "Under Queued, Paused or Frozen it [has joined already](#queued-and-not-landed-yet). "
        "After a push, add the label `merge-queue` again; `merge-when-ready` stays on by itself."
    )
    yield from grouped(Wait, "What ends it", what_ends)
    yield from queued()
    yield "## Why a pull request leaves"
    yield "A pull request that is removed from the queue loses its label. A comment gives the reason and the next step."
    yield from grouped(Ejection, "Next step", what_next)
    yield "### Taken out of the queue"
    rows = [(messages(one)[0], what_next(one) or "Add the label again, if it is still to land.") for one in Withdrawal]
    yield table(["The check run says", "Next step"], rows)
    yield "### Landed without proof"
    yield "The pull request is merged. A maintainer should check the base, and resume the queue if it is paused."
    yield table(["The check run says"], [messages(one) for one in Landing if one is not Landing.PROVEN])
    yield "## The doctor"
    yield (
        "Each finding of `mergebot doctor` has one of these causes, with the place and the fix. "
        "The bot adds the same findings to a check run when they explain it. Later releases may add causes."
    )
    yield table(["Cause", "What is wrong"], members(findings.Cause))
    yield (
        "The doctor does not see outside CI, workflows that are in other repositories or switched off, or classic "
        "protection on `mergebot/**`. While the config is invalid it examines no workflows."
    )
