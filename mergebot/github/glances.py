"""Asking about many idle queues in one GraphQL query."""

from collections.abc import Mapping, Sequence
from typing import Any

from mergebot.github.http import Http
from mergebot.planning.sweeping import Glance, Queue

_TYPES = {"owner": "String!", "name": "String!", "ref": "String!", "label": "[String!]", "other": "[String!]"}
# The schema does not say whether a list of labels means any or all of them, so each is asked for by itself.
_ONE = """
queue#: repository(owner: $owner#, name: $name#) {
  ref(qualifiedName: $ref#) { target { oid } }
  label: pullRequests(states: [OPEN], labels: $label#, first: 1) { totalCount }
  other: pullRequests(states: [OPEN], labels: $other#, first: 1) { totalCount }
}"""


def glance(http: Http, queues: Sequence[Queue], usual_labels: Sequence[str]) -> dict[int, Glance]:
    declared, variables = [], {}
    for index, queue in enumerate(queues):
        labels = queue.labels or usual_labels
        values = (*queue.full_name.split("/", 1), f"refs/heads/{queue.base}", [labels[0]], [labels[-1]])
        for (name, kind), value in zip(_TYPES.items(), values, strict=True):
            declared.append(f"${name}{index}: {kind}")
            variables[f"{name}{index}"] = value
    fields = "".join(_ONE.replace("#", str(index)) for index in range(len(queues)))
    data = http.graphql(f"query({', '.join(declared)}) {{{fields}\n}}", variables, in_part=True)
    return {queue.id: _read(data.get(f"queue{index}")) for index, queue in enumerate(queues)}


def _read(repository: Mapping[str, Any] | None) -> Glance:
    if repository is None:
        return Glance(None)
    target = (repository["ref"] or {}).get("target") or {}
    return Glance(target.get("oid", ""), any(repository[name]["totalCount"] for name in ("label", "other")))
