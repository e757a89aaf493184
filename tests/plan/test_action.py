"""The action's inputs and its matrix."""

import json

import pytest


def test_the_matrix_is_of_packages_or_of_jobs(checkout):
    checkout.build({"test (api)": "api", "lint": None})

    assert checkout.action().outputs["matrix"] == {"package": ["api"]}
    assert checkout.action(each="job").outputs["matrix"] == {"job": ["lint", "test (api)"]}


def test_an_empty_matrix_can_be_guarded_against(checkout):
    checkout.build({"lint": None})

    outputs = checkout.action().outputs

    assert (outputs["planned"], outputs["packages"], outputs["any"]) == (True, [], False)
    assert checkout.action(each="job").outputs["any"] is True


def test_all_may_span_lines(checkout):
    step = checkout.action("refs/heads/main", all=json.dumps(["api", 'a "b"'], indent=2) + "\n")

    assert step.outputs["matrix"] == {"package": ["api", 'a "b"']}


@pytest.mark.parametrize(
    "inputs", [{"all": ""}, {"all": "[]"}, {"all": "api, web"}, {"all": '["api",]'}, {"all": "[1]"}, {"each": "crate"}]
)
def test_a_bad_input_fails_the_step_rather_than_run_nothing(checkout, inputs):
    step = checkout.action("refs/heads/main", **inputs)

    assert (step.status, step.outputs) == (2, {})
    assert f"::error title=mergebot plan::The input '{next(iter(inputs))}' must be" in step.log


def test_without_a_checkout_everything_runs(checkout):
    step = checkout.action(path="nowhere")

    assert (step.outputs["planned"], step.outputs["packages"]) == (False, ["api", "core", "web"])
    assert "Check out the repository before this step." in step.log


def test_a_matrix_too_large_for_github_is_warned_of_and_never_cut(checkout):
    checkout.build({f"test {number}": f"box, {number}" for number in range(256)})
    assert "::warning" not in checkout.action().log

    checkout.build({f"test {number}": f"box, {number}" for number in range(257)})
    step = checkout.action()

    assert "The matrix has 257 entries, and GitHub rejects more than 256." in step.log
    assert len(step.outputs["matrix"]["package"]) == 257
