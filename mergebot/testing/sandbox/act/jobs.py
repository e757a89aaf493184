"""Works out which jobs a run has by now, from the results of those that have ended."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from mergebot.testing.sandbox.act import workflows
from mergebot.testing.sandbox.act.expressions import InvalidWorkflow, holds, render, text, truthy
from mergebot.testing.sandbox.act.runner import Job, Result
from mergebot.testing.sandbox.model import JobKey, Json

_MAX_DEPTH = 10  # of workflows that call each other [docs]


@dataclass(frozen=True)
class Check:
    """A job as GitHub shows it: one to run, or one to give this result unless it has ended already."""

    key: JobKey
    needs: frozenset[str]
    work: Job | Result


@dataclass(frozen=True)
class Outcome:
    """What a job with all its legs, or a whole workflow, means to those that need it."""

    result: str | None  # None until it has ended
    outputs: Json = field(default_factory=dict)


@dataclass(frozen=True)
class _Place:
    """Where a job stands among the workflows and matrices that lead to it."""

    contexts: Json
    prefix: str = ""
    path: tuple[tuple[str, int], ...] = ()
    needs: frozenset[str] = frozenset()
    permissions: Any = None


class Survey:
    """After construction, `checks` has every job whose turn has come, and `outcome` is the run's."""

    def __init__(
        self, workflow: Json, contexts: Json, results: Mapping[JobKey, Result], read: Callable[[str], Json]
    ) -> None:
        self._results, self._read = results, read
        self.checks: list[Check] = []
        self.outcome = _combined(list(self._workflow(workflow, _Place(contexts)).values()))

    def _workflow(self, workflow: Json, place: _Place) -> dict[str, Outcome]:
        outcomes: dict[str, Outcome] = {}
        ancestors: dict[str, set[str]] = {}
        shown: dict[str, set[str]] = {}
        for name, job in workflow["jobs"].items():
            needs = workflows.needs(job)
            ancestors[name] = set(needs).union(*(ancestors[need] for need in needs))
            if any(outcomes[need].result is None for need in needs):
                outcomes[name] = Outcome(None)
                continue
            here = replace(
                place,
                contexts=place.contexts | {"needs": {need: vars(outcomes[need]) for need in needs}},
                needs=place.needs.union(*(shown[need] for need in needs)),
                permissions=job.get("permissions", workflow.get("permissions", place.permissions)),
            )
            first = len(self.checks)
            outcomes[name] = self._job(workflow, name, here, [text(outcomes[each].result) for each in ancestors[name]])
            shown[name] = {check.key[0] for check in self.checks[first:]}
        return outcomes

    def _job(self, workflow: Json, name: str, place: _Place, earlier: list[str]) -> Outcome:
        job = workflow["jobs"][name]
        try:
            if holds(job.get("if"), place.contexts, earlier):
                return self._legs(workflow, name, place)
            result = Result("skipped")
        except InvalidWorkflow as error:
            result = Result("failure", error=str(error))
        # Its matrix is never expanded, so it is one check, without any leg's values [seen by several].
        title = workflows.label(text(job.get("name") or name), place.contexts)
        self.checks.append(Check((place.prefix + title, (*place.path, (name, 0))), place.needs, result))
        return Outcome(result.conclusion)

    def _legs(self, workflow: Json, name: str, place: _Place) -> Outcome:
        job = workflow["jobs"][name]
        strategy = workflows.mapping(render(job.get("strategy"), place.contexts), "`strategy`")
        legs = workflows.legs(strategy["matrix"]) if "matrix" in strategy else [({}, {})]
        fail_fast, first, outcomes = truthy(strategy.get("fail-fast", True)), len(self.checks), []
        for index, (own, added) in enumerate(legs):
            position = {"fail-fast": fail_fast, "job-index": index, "job-total": len(legs)}
            contexts = place.contexts | {"matrix": own | added, "strategy": position}
            title = place.prefix + (workflows.job_name(text(job.get("name") or name), own, contexts) or name)
            path = (*place.path, (name, index))
            if "uses" in job:
                outcomes.append(self._call(job, replace(place, contexts=contexts, prefix=f"{title} / ", path=path)))
                continue
            tolerated = truthy(render(job.get("continue-on-error"), contexts))
            work = Job(name, job | {"permissions": place.permissions}, workflow, contexts)
            self.checks.append(Check((title, path), place.needs, work))
            if result := self._results.get((title, path)):
                conclusion = "success" if tolerated and result.conclusion == "failure" else result.conclusion
                outcomes.append(Outcome(conclusion, result.outputs))
            else:
                outcomes.append(Outcome(None))
        if fail_fast and any(outcome.result == "failure" for outcome in outcomes):
            self.checks[first:] = [
                replace(check, work=Result("cancelled")) if isinstance(check.work, Job) else check
                for check in self.checks[first:]
            ]
        return _combined(outcomes)

    def _call(self, job: Json, place: _Place) -> Outcome:
        uses = text(job["uses"])
        if not uses.startswith((f"./{workflows.FOLDER}/", f"$/{workflows.FOLDER}/")):
            raise InvalidWorkflow(f"The sandbox can only call workflows in ./{workflows.FOLDER}, which {uses} is not.")
        called = self._read(uses[2:])
        if "workflow_call" not in called["on"] or len(place.path) >= _MAX_DEPTH:
            raise InvalidWorkflow(f"{uses} has no `workflow_call`, or is called through too many workflows.")
        interface = workflows.mapping(called["on"]["workflow_call"], "`workflow_call`")
        inputs = {}
        for key, declared in workflows.mapping(interface.get("inputs"), "`inputs`").items():
            declared = workflows.mapping(declared, f"The input {key}")
            default = declared.get("default", {"boolean": False, "number": 0}.get(text(declared.get("type")), ""))
            value = render(workflows.mapping(job.get("with"), "`with`").get(key, default), place.contexts)
            inputs[key] = text(value) if declared.get("type") == "string" else value
        given = {} if job.get("secrets") == "inherit" else workflows.mapping(job.get("secrets"), "`secrets`")
        secrets = place.contexts["secrets"] | {key: text(render(value, place.contexts)) for key, value in given.items()}
        contexts = {"github": place.contexts["github"], "vars": {}, "inputs": inputs, "secrets": secrets}
        outcomes = self._workflow(called, replace(place, contexts=contexts))
        if (result := _combined(list(outcomes.values())).result) is None:
            return Outcome(None)
        contexts["jobs"] = {name: vars(outcome) for name, outcome in outcomes.items()}
        outputs = workflows.mapping(interface.get("outputs"), "`outputs`")
        values = {key: workflows.mapping(each, f"The output {key}").get("value") for key, each in outputs.items()}
        return Outcome(result, {key: text(value) for key, value in render(values, contexts).items()})


def _combined(outcomes: list[Outcome]) -> Outcome:
    results = {outcome.result for outcome in outcomes}
    worst = next(result for result in (None, "failure", "cancelled", "success", "skipped") if result in results)
    return Outcome(worst, {key: value for outcome in outcomes for key, value in outcome.outputs.items()})
