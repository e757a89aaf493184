"""Whoever takes in a manifest, by `paths`, by `inputs` or by nesting, reads what it depends on."""

import json

import pytest

from tests.footprint.support import crate, manifest, project
from tests.footprint.test_inputs import EACH, SHOP

DECLARED = """
    packages: {api: {paths: services/api/**}, core: {paths: libs/core/**}, web: {paths: web/**}}
    jobs: {"{package}": {each: [api, core, web]}}
"""
EDIT = {"libs/core/code": "new"}
BY_PATH = json.dumps({"dependencies": {"core": "file:../../libs/core"}})
LONE_CRATE = crate("server", '[workspace]\n[dependencies]\ncore.path = "../../libs/core"')


@pytest.mark.parametrize(
    "files",
    [
        {"services/api/requirements.txt": "-e ../../libs/core"},
        {"services/api/requirements/dev.txt": "-e ../../libs/core", "libs/core/setup.py": ""},
        {"services/api/requirements.txt": "shop-core", "libs/core/pyproject.toml": project("shop-core")},
        {"services/api/package.json": BY_PATH},
        {"services/api/tsconfig.json": json.dumps({"include": ["../../libs/core"]})},
        {"services/api/Cargo.toml": LONE_CRATE},
        {"services/api/go.mod": "module server\nreplace core => ../../libs/core"},
        {"services/api/a/pyproject.toml": project("server", "kit"), "libs/core/pyproject.toml": project("kit")},
    ],
    ids=lambda files: " ".join(files),
)
def test_a_declared_package_follows_the_manifests_in_it(repo, files):
    assert repo.affected(files, DECLARED, EDIT) == {"api", "core"}
    assert repo.affected(files, DECLARED, {"web/code": "new"}) == {"web"}


def test_a_declared_package_speaks_for_its_setup_py(repo):
    files = {"services/api/setup.py": "setup(install_requires=computed())"}
    assert repo.affected(files, DECLARED, EDIT) == {"core"}
    [warning] = repo.layout(files, DECLARED).warnings
    assert warning.startswith("services/api/setup.py")
    assert "`needs`" in warning


def test_a_broken_manifest_widens_a_declared_package_unless_it_is_a_fixture_or_ignored(repo):
    broken = {"services/api/ui/package.json": "{"}
    assert repo.affected(broken, DECLARED, EDIT) == {"api", "core"}
    assert repo.affected(broken, DECLARED + "    ignore: services/api/ui/**", EDIT) == {"core"}
    assert repo.affected({"services/api/tests/bad/package.json": "{"}, DECLARED, EDIT) == {"core"}


@pytest.mark.parametrize("inputs", ["docs/**", "docs/demo", "packages/api/**"])
def test_inputs_follow_the_needs_of_a_package_that_they_name(repo, inputs):
    shop = SHOP | {"docs/demo/package.json": manifest("demo", "core")}
    config = EACH + f'  site: {{inputs: "{inputs}"}}\n  spelling: {{inputs: "**.txt"}}'
    assert repo.affected(shop, config, {"packages/core/index.js": "new"}) == {"core", "api", "site"}
    assert repo.affected(shop, config, {"packages/web/index.js": "new"}) == {"web"}


def test_inputs_follow_declared_needs_and_manifests_that_make_no_package(repo):
    config = """
        ignore: docs/**
        packages: {api: {paths: services/api/**, needs: core}, core: {paths: libs/core/**}}
        jobs: {deploy: {inputs: services/**}, manual: {inputs: docs/**}, spelling: {inputs: "**.md"}}
    """
    assert repo.affected({"docs/requirements.txt": "../libs/core"}, config, EDIT) == {"deploy", "manual"}


def test_what_an_example_needs_is_nothing_to_those_who_need_the_package_around_it(repo):
    files = {
        "kit/pyproject.toml": project("kit"),
        "kit/examples/demo/pyproject.toml": project("demo", "plots"),
        "plots/pyproject.toml": project("plots"),
        "app/pyproject.toml": project("app", "kit"),
    }
    assert repo.affected(files, EACH, {"plots/code": "new"}) == {"plots", "demo", "kit"}


def test_a_nested_package_of_another_ecosystem_may_be_built_into_the_outer(repo):
    files = {
        "kit/pyproject.toml": project("kit"),
        "kit/native/Cargo.toml": LONE_CRATE,
        "libs/core/Cargo.toml": crate("core"),
        "app/pyproject.toml": project("app", "kit"),
    }
    assert repo.affected(files, EACH, EDIT) == {"core", "server", "kit", "app"}


def test_a_folders_plain_name_is_the_folder_in_paths_but_only_a_warning_in_ignore(repo):
    files = {"api/code": "", "api/schema/a": "", "web/code": "", "docs/guide": ""}
    config = """
        ignore: docs
        packages: {api: {paths: [api, "!api/schema"]}, web: {paths: web}}
        jobs: {"{package}": {each: package}}
    """
    assert repo.affected(files, config, {"api/code": "new"}) == {"api"}
    assert repo.affected(files, config, {"api/schema/a": "new"}) == {"api", "web"}
    assert repo.affected(files, config, {"docs/guide": "new"}) == {"api", "web"}
    assert repo.layout(files, config).warnings == ["In `ignore`, docs matches no file. For that folder, write docs/**."]
