"""However a person writes the file, it reads as they meant it."""

import codecs

import pytest

from mergebot.config import Config, JobConfig, read_config
from mergebot.planning.model import Method

TEXT = "label: prêt 🚀\nmethod: squash\njobs:\n  unit: {expires: 7d}\n"


def read(text):
    return read_config(text.encode())


@pytest.mark.parametrize(
    "saved",
    [
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        codecs.BOM_UTF16_BE + TEXT.encode("utf-16-be"),
        TEXT.replace("\n", "\r\n").encode(),
        f"---\n{TEXT}---\n".encode(),
    ],
)
def test_the_editor_that_saved_it_makes_no_difference(saved):
    assert read_config(saved) == Config(label="prêt 🚀", method=Method.SQUASH, jobs={"unit": JobConfig(expires=604800)})


@pytest.mark.parametrize("text", ["", "# later\n", "---\n", "{}", "jobs:\nignore:\ntimeouts:\nlabel:", "packages: []"])
def test_saying_nothing_gives_the_defaults(text):
    assert read(text) == Config()


@pytest.mark.parametrize("jobs", ["\n  lint:\n  unit:", "[lint, unit]", "\n- lint\n- unit: {}", "{lint, unit}"])
def test_jobs_can_be_just_names(jobs):
    assert read(f"jobs: {jobs}").jobs == {"lint": JobConfig(), "unit": JobConfig()}


def test_names_that_yaml_would_take_for_something_else_stay_as_written():
    config = read("label: no\njobs: {3.10: {checks: 010}, on: {package: 1e3}, null: {}}")

    assert config.label == "no"
    assert config.jobs == {"3.10": JobConfig(checks=("010",)), "on": JobConfig(package="1e3"), "null": JobConfig()}


def test_choices_ignore_letter_case():
    config = read(
        'method: Rebase\njobs: {a: {only: Pull-Request}, "b {package}": {each: PACKAGE, accept_skipped: Yes}}'
    )

    assert config.method is Method.REBASE
    assert list(config.jobs.values()) == [
        JobConfig(only="pull_request"),
        JobConfig(each="package", accept_skipped=True),
    ]


def test_one_string_is_a_list_of_one():
    config = read('ignore: docs/**\npackages: {api: {needs: core}}\njobs: {"t {package}": {each: "@acme/*"}}')

    assert config.ignore == ("docs/**",)
    assert config.packages["api"].needs == ("core",)
    assert config.jobs["t {package}"].each == ("@acme/*",)


def test_a_job_overrides_what_it_merges_and_the_first_source_wins():
    config = read("""
x-slow: &slow {expires: 7d, checks: slow}
x-docs: &docs {expires: 1h, inputs: docs/**}
jobs:
  same: *slow
  mixed: {checks: own, <<: [*slow, *docs]}
""")

    assert config.jobs["same"] == JobConfig(expires="7d", checks="slow")
    assert config.jobs["mixed"] == JobConfig(expires="7d", checks="own", inputs="docs/**")


@pytest.mark.parametrize(("written", "seconds"), [("90s", 90), ("1h30m", 5400), ("1.5H", 5400), ("2 days", 172800)])
def test_durations_become_seconds(written, seconds):
    assert read(f"timeouts: {{finish: {written}}}").timeouts.finish == seconds


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("/docs/**", "docs/**"),
        ("./docs//a.md", "docs/a.md"),
        ("docs/", "docs/**"),
        ("docs/**/", "docs/**"),
        ("!/docs/", "!docs/**"),
        (".", "**"),
        (r"app/\[id/*", r"app/\[id/*"),
    ],
)
def test_globs_are_read_from_the_root(written, meant):
    assert read(f"ignore: [a, '{written}']").ignore == ("a", meant)


def test_a_workflow_is_known_by_its_file_name():
    job = read("jobs: {cla: {only: pull_request, checks: CLA, workflow: .github/workflows/cla.yml}}").jobs["cla"]

    assert job.workflow == "cla.yml"


def test_a_step_keeps_its_script():
    step = read("steps:\n  wheel:\n    run: |\n      make\n      make wheel\n    outputs: dist/").steps["wheel"]

    assert (step.run, step.outputs) == ("make\nmake wheel", ("dist/**",))


def test_the_same_bytes_are_parsed_once():
    assert read(TEXT) is read(TEXT)
