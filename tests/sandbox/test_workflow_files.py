"""What the sandbox decides about a workflow before act runs any of it."""

import pytest

from mergebot.testing.sandbox import SandboxError
from mergebot.testing.sandbox.act import expressions, runs, workflows

CONTEXTS = {"needs": {"a": {"result": "success", "outputs": {"n": "2"}}, "b-c": {"result": "skipped"}}}


@pytest.mark.parametrize(
    ("source", "value"),
    [
        ("${{ needs.*.result }}", ["success", "skipped"]),
        ("${{ needs.B-C.result == 'SKIPPED' && needs['a'].outputs.n > 1 }}", True),
        ("${{ needs.a.outputs.absent == '' && !needs.z.y }}", True),
        ("${{ needs.z && fromJSON(needs.z) || 'it''s }}' }}", "it's }}"),
        ("${{ format('{{{0}}}', 3.10) }} and ${{ true }}", "{3.1} and true"),
        ("${{ contains(fromJSON('[1, 2]'), needs.a.outputs.n) }}", True),
    ],
)
def test_expressions(source, value):
    assert expressions.render(source, CONTEXTS) == value


@pytest.mark.parametrize(
    ("condition", "earlier", "runs"),
    [
        (None, ["success"], True),
        ("true", ["success", "skipped"], False),
        ("${{ !cancelled() }}", ["failure"], True),
        ("failure()", ["skipped"], False),
        ("${{ false }} && false", [], True),
        (False, [], False),
    ],
)
def test_a_jobs_condition(condition, earlier, runs):
    assert expressions.holds(condition, CONTEXTS, earlier) is runs


@pytest.mark.parametrize(
    ("matrix", "names"),
    [
        ("{os: [a, b], v: [3.10, no], exclude: [{os: b, v: no}]}", ["t (a, 3.1)", "t (a, no)", "t (b, 3.1)"]),
        ("{os: [a], include: [{os: a, x: 1}, {os: b, x: 2}]}", ["t (a)", "t (b, 2)"]),
        ("{include: [{os: {name: a, arch: b}}, {os: c}]}", ["t (a, b)", "t (c)"]),
    ],
)
def test_the_names_of_a_matrixs_legs(matrix, names):
    assert [workflows.job_name("t", own, {}) for own, _ in workflows.legs(workflows.parse(matrix.encode()))] == names


@pytest.mark.parametrize(
    ("on", "action", "ref", "starts"),
    [
        ("push: {branches: ['queue/*']}", None, "heads/queue/main/1", False),
        ("push: {branches: ['queue/**']}", None, "heads/queue/main/1", True),
        ("push: {branches: ['**', '!wip']}", None, "heads/wip", False),
        ("push: {branches-ignore: [wip]}", None, "tags/v1", False),
        ("push: {tags: ['v[0-9]+'], paths: [none]}", None, "tags/v12", True),
        ("push: {tags: ['*']}", None, "heads/main", False),
        ("push: {paths-ignore: ['**/*.md']}", None, "heads/main", False),
        ("push: {paths: ['docs/**']}", None, "heads/main", True),
        ("pull_request: ", "labeled", "heads/main", False),
        ("pull_request: {types: labeled, branches: main}", "labeled", "heads/main", True),
    ],
)
def test_filters(on, action, ref, starts):
    event, changed = on.partition(":")[0], ("README.md", "docs/a/b.md")
    assert runs.starts(workflows.parse(on.encode()), event, action, f"refs/{ref}", changed) is starts


def test_a_missing_act_is_named(shop, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SandboxError, match="needs `act`, which is not on PATH"):
        shop.sandbox.start_act()
