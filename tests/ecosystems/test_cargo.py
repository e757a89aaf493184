import pytest


def crate(name, rest=""):
    return f'[package]\nname = "{name}"\n{rest}'


def workspace(app="", root=""):
    return {
        "Cargo.toml": f'[workspace]\nmembers = ["crates/*"]\n{root}',
        "crates/core/Cargo.toml": crate("core"),
        "crates/app/Cargo.toml": crate("app", app),
    }


@pytest.mark.parametrize(
    "declaration",
    [
        '[dependencies]\nrenamed = {package = "core", path = "../core"}',
        '[dev-dependencies]\ncore.path = "../core"',
        "[target.'cfg(unix)'.build-dependencies]\ncore.path = '../core/'",
        "[dependencies]\nshared.workspace = true",
    ],
)
def test_every_way_to_depend_on_a_sibling_is_an_edge(survey, declaration):
    packages = survey(
        workspace(declaration, '[workspace.dependencies]\nshared = {package = "core", path = "crates/core"}')
    )

    assert packages["crates/app"].needs == {"crates/core"}
    assert packages.found.root_reads == {"": set()}


def test_a_published_version_of_a_sibling_is_no_edge(survey):
    assert survey(workspace('[dependencies]\ncore = "1"'))["crates/app"].needs == set()


@pytest.mark.parametrize(
    "patch", ['[patch.crates-io]\ncore.path = "crates/core"', '[replace]\n"core:1.0.0".path = "crates/core"']
)
def test_a_patched_crate_is_read_by_every_member(survey, patch):
    packages = survey(workspace('[dependencies]\ncore = "1"', patch))

    assert packages["crates/app"].needs == {"crates/core"}
    assert packages.found.root_reads == {"": {"crates/core"}}


def test_cargos_own_config_can_patch_too(survey):
    packages = survey({**workspace(), ".cargo/config.toml": '[patch.crates-io]\ncore.path = "crates/core"'})

    assert packages["crates/app"].needs == {"crates/core"}


def test_a_path_dependency_joins_the_workspace_and_an_excluded_crate_stands_alone(survey):
    files = workspace('[dependencies]\nmacros.path = "../../macros"', 'exclude = ["crates/core"]')
    packages = survey({**files, "macros/Cargo.toml": crate("macros"), "vendor/libc/Cargo.toml": crate("libc")})

    workspaces = {folder: package.workspace for folder, package in packages.items()}
    assert workspaces == {"crates/app": "", "macros": "", "crates/core": None}


def test_sources_outside_the_crate_are_read_with_their_neighbours(survey):
    app = 'build = "../../build/main.rs"\nreadme.workspace = true\n[[test]]\npath = "../../suite/all.rs"'
    packages = survey(workspace(app, 'package.readme = "README.md"'))

    assert packages["crates/app"].reads == {"build", "suite", "README.md"}


def test_depending_on_the_root_crate_brings_its_dependencies(survey):
    root = crate("root", '[dependencies]\ncore.path = "crates/core"')
    packages = survey(workspace('[dependencies]\nroot.path = "../.."', root))

    assert set(packages) == {"crates/app", "crates/core"}
    assert packages["crates/app"].needs == {"crates/core"}


def test_a_crate_that_is_its_own_workspace_is_a_package(survey):
    lone = crate("fuzz", '[workspace]\n[patch.crates-io]\ncore.path = "../crates/core"')
    host = crate("host", '[workspace]\nmembers = ["guest"]')
    files = {"fuzz/Cargo.toml": lone, "host/Cargo.toml": host, "host/guest/Cargo.toml": crate("guest")}
    packages = survey(workspace() | files)

    assert set(packages) == {"crates/app", "crates/core", "fuzz", "host/guest"}
    assert packages["fuzz"].needs == {"crates/core"}
