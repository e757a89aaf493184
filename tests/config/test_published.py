"""The command, the schema, and the examples, those of the reference too, all agree with the model."""

import json
import re
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner
from jsonschema import Draft202012Validator
from pydantic import TypeAdapter

from mergebot.cli import main
from mergebot.config import ConfigError, read_config
from mergebot.config.model import Section
from mergebot.config.schema import written_default

ROOT = Path(__file__).parents[2]
SCHEMA = (ROOT / "config/mergebot.schema.json").read_text()
REFERENCE = (ROOT / "docs/reference/config.md").read_text(encoding="utf-8")
SOUND = [
    *(path.read_text() for path in sorted((ROOT / "config/examples").glob("*.yml"))),
    *re.findall(r"```yaml\n(.*?)```", REFERENCE, re.DOTALL),
    "",
    "jobs: {md5: {package: md5, workflow: '{package}.yml'}}",
    "label: 42\nmethod: SQUASH\nignore: docs/\ntimeouts:\nsteps:\njobs:\n  lint:\n  cla: {only: Pull-Request}",
    "jobs: [lint, 3.10, {unit: {expires: 1h 30m, accept_skipped: 'yes'}}]",
]


def mergebot(*arguments, **options):
    return CliRunner().invoke(main, ["config", *map(str, arguments)], **options)


def schema_accepts(text):
    return Draft202012Validator(json.loads(SCHEMA)).is_valid(yaml.safe_load(text))


def test_the_published_schema_is_the_models():
    Draft202012Validator.check_schema(json.loads(SCHEMA))
    assert mergebot("schema").stdout == SCHEMA, "run: mergebot config schema > config/mergebot.schema.json"


@pytest.mark.parametrize("text", SOUND, ids=range(len(SOUND)))
def test_the_command_and_the_schema_accept_every_example(text):
    assert mergebot("check", "-", input=text).exit_code == 0
    assert schema_accepts(text)


@pytest.mark.parametrize(
    "text", ["lable: a", "method: fast", "runners: 0", "jobs: {a: {expires: 7}}", "jobs: {a: {b: c}}", "steps: {a: {}}"]
)
def test_the_reader_and_the_schema_refuse_the_same_shapes(text):
    assert not schema_accepts(text)
    with pytest.raises(ConfigError):
        read_config(text.encode())


@pytest.mark.parametrize("section", Section.__subclasses__())
def test_each_default_that_is_stated_reads_back_as_the_default(section):
    for key, field in section.model_fields.items():
        if written := written_default(field):
            assert TypeAdapter(section.__annotations__[key]).validate_python(yaml.safe_load(written)) == field.default
            assert "Default:" not in field.description, f"the default of {key} would be stated twice"
        else:
            assert field.is_required() or field.default in (None, (), {}) or isinstance(field.default, Section)


def test_checking_a_broken_file_exits_with_2(tmp_path):
    file = tmp_path / "mergebot.yml"
    file.write_text("jobs:\n  unit: {expire: 7d}\n")

    result = mergebot("check", file)

    assert result.exit_code == 2
    assert result.stderr == f"{file}:2: jobs.unit.expire: unknown key; did you mean `expires`?\n"


def test_checking_a_missing_file_exits_with_2(tmp_path):
    result = mergebot("check", tmp_path / "absent.yml")

    assert result.exit_code == 2
    assert "No such file" in result.stderr
