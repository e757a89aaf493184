import pytest


def project(name, rest=""):
    return f'[project]\nname = "{name}"\n{rest}'


CORE = {"libs/core/pyproject.toml": project("Acme.Core"), "libs/other/pyproject.toml": project("other")}


@pytest.mark.parametrize(
    "declaration",
    [
        "dependencies = [\"acme_core[fast] >=1; python_version > '3'\"]",
        'optional-dependencies.all = ["ACME-core"]',
        '[dependency-groups]\ndev = [{include-group = "test"}]\ntest = ["acme-core"]',
        '[build-system]\nrequires = ["acme-core"]',
        'dependencies = ["alias @ file:../core"]',
        'dependencies = ["alias @ {root:uri}/../core"]',
        'dependencies = ["alias @ {root:parent:uri}/core"]',
        '[tool.pdm.dev-dependencies]\ndev = ["-e file:///${PROJECT_ROOT}/../core#egg=alias"]',
        'dependencies = ["alias"]\n[tool.uv.sources]\nalias = [{path = "../core", marker = "os_name == \'nt\'"}]',
        '[tool.poetry.group.docs.dependencies]\nalias = {path = "../core", develop = true}',
        '[tool.poetry.dev-dependencies]\nacme-core = "^1"',
        '[tool.pytest.ini_options]\npythonpath = ["src", "../core/src"]',
    ],
)
def test_every_way_to_depend_on_a_sibling_is_an_edge(survey, declaration):
    packages = survey({**CORE, "libs/api/pyproject.toml": project("api", declaration)})

    assert packages["libs/api"].needs == {"libs/core"}
    assert not packages.in_doubt


@pytest.mark.parametrize(
    "line",
    [
        "-e ../core",
        "-e libs/core[test]  # from the root",
        "../core",
        "--editable=./libs/core",
        "acme-core==1 \\\n --hash=x",
    ],
)
@pytest.mark.parametrize("file", ["test-requirements-0.txt", "requirements/dev.txt"])
def test_requirements_files_are_followed(survey, file, line):
    packages = survey({**CORE, "libs/api/pyproject.toml": project("api"), f"libs/api/{file}": f"-e .\n{line}\n"})

    assert packages["libs/api"].needs == {"libs/core"}
    assert not packages.in_doubt


def test_included_files_are_read_even_in_a_circle(survey):
    packages = survey(
        {
            **CORE,
            "api/pyproject.toml": project("api"),
            "api/requirements.txt": "-r ../shared/base.txt\n-c pins.txt",
            "shared/base.txt": "-r ../api/requirements.txt\n-e libs/core",
            "pins.txt": "httpx<1",
        }
    )

    assert packages["api"].needs == {"libs/core"}
    assert packages["api"].reads >= {"shared/base.txt", "pins.txt"}


def test_a_uv_workspace_has_members_but_is_no_package(survey):
    packages = survey(
        {
            **CORE,
            "pyproject.toml": project("root", '[dependency-groups]\ndev = ["kit"]\n')
            + '[tool.uv.workspace]\nmembers = ["libs/*"]\nexclude = ["libs/other"]',
            "libs/kit/pyproject.toml": project("kit", 'dependencies = ["acme-core"]'),
            "docs/pyproject.toml": "[tool.ruff]",
        }
    )

    workspaces = {folder: package.workspace for folder, package in packages.items()}
    assert workspaces == {"libs/core": "", "libs/kit": "", "libs/other": None}
    assert packages.found.root_reads == {"": {"libs/kit", "libs/core"}}


def test_a_root_that_ships_its_members_does_not_tie_them_together(survey):
    packages = survey(
        {
            "pyproject.toml": project("root", 'dependencies = ["api", "kit"]\n[dependency-groups]\ndev = ["kit"]\n')
            + '[tool.uv.workspace]\nmembers = ["libs/*"]',
            "libs/api/pyproject.toml": project("api"),
            "libs/kit/pyproject.toml": project("kit"),
        }
    )

    assert packages.found.root_reads == {"": {"libs/kit"}}


def test_a_readme_and_a_licence_outside_the_folder_are_read(survey):
    packages = survey({"a/pyproject.toml": project("a", 'readme = "../README.md"\nlicense.file = "../LICENSE"')})

    assert packages["a"].reads == {"README.md", "LICENSE"}


def test_dynamic_dependencies_are_followed_into_a_file_and_doubted_otherwise(survey):
    dynamic = 'dynamic = ["dependencies"]\n'
    packages = survey(
        {
            **CORE,
            "a/pyproject.toml": project("a", dynamic + '[tool.setuptools.dynamic]\ndependencies.file = "deps.txt"'),
            "a/deps.txt": "acme-core",
            "b/pyproject.toml": project("b", dynamic),
        }
    )

    assert packages["a"].needs == {"libs/core"}
    assert packages.in_doubt == {"b"}


def test_using_a_setup_py_project_is_a_doubt(survey):
    packages = survey(
        {**CORE, "old/setup.py": 'setup(name="legacy")', "a/pyproject.toml": project("a", 'dependencies = ["legacy"]')}
    )

    assert "old" not in packages
    assert packages.in_doubt == {"a"}


def test_a_package_needs_the_crate_that_it_wraps(survey):
    packages = survey(
        {
            "py/pyproject.toml": project("py", '[tool.maturin]\nmanifest-path = "../rust/Cargo.toml"'),
            "rust/Cargo.toml": '[package]\nname = "rust"',
        }
    )

    assert packages["py"].needs == {"rust"}


def test_poetry_may_include_files_from_outside(survey):
    include = '["../data/*.json", {path = "../NOTICE", format = "sdist"}, "own.txt"]'
    packages = survey({"app/pyproject.toml": f'[tool.poetry]\nname = "app"\ninclude = {include}'})

    assert packages["app"].reads == {"data", "NOTICE"}
