import pytest


def workspace(app, **root):
    return {
        "package.json": {"name": "root", "workspaces": ["libs/*"], **root},
        "libs/core/package.json": {"name": "@acme/core"},
        "libs/other/package.json": {"name": "other"},
        "libs/app/package.json": {"name": "app", **app},
    }


@pytest.mark.parametrize("kind", ["dependencies", "devDependencies", "peerDependencies", "optionalDependencies"])
def test_every_kind_of_dependency_is_an_edge(survey, kind):
    packages = survey(workspace({kind: {"@acme/core": "^1", "react": "19"}}))

    assert packages["libs/app"].needs == {"libs/core"}


@pytest.mark.parametrize(
    "spec",
    [
        "workspace:@acme/core@*",
        "workspace:../core",
        "workspace:libs/core",
        "file:../core",
        "link:../core/dist",
        "portal:../core",
        "../core",
        "npm:@acme/core@^1",
        "patch:alias@npm%3A@acme/core@1#~/fix.patch",
    ],
)
def test_a_member_is_found_under_another_name(survey, spec):
    packages = survey(workspace({"dependencies": {"alias": spec}}))

    assert packages["libs/app"].needs == {"libs/core"}
    assert not packages.in_doubt


@pytest.mark.parametrize("globs", [["./libs/*/", "!libs/other"], ["libs/{app,core}"], {"packages": ["**/[ac]*"]}])
def test_globs_pick_the_members(survey, globs):
    assert set(survey(workspace({}, workspaces=globs))) == {"libs/app", "libs/core"}


def test_pnpm_keeps_members_and_catalogs_in_its_own_file(survey):
    files = workspace({"dependencies": {"alias": "catalog:next"}}, workspaces=None)
    files["pnpm-workspace.yaml"] = (
        "packages: ['libs/**', '!**/other/**']\ncatalogs: {next: {alias: 'workspace:@acme/core@*', react: 19}}"
    )
    files["libs/app/node_modules/left-pad/package.json"] = {"name": "left-pad"}
    packages = survey(files)

    assert set(packages) == {"libs/app", "libs/core"}
    assert packages["libs/app"].needs == {"libs/core"}


@pytest.mark.parametrize(
    "root",
    [
        {"devDependencies": {"@acme/core": "*"}},
        {"overrides": {"react": {"scheduler": "file:libs/core"}}},
        {"resolutions": {"**/react/@acme/core": "workspace:*"}},
        {"pnpm": {"overrides": {"react@>18>@acme/core@<2": "workspace:*"}}},
    ],
)
def test_every_member_reads_what_the_root_installs(survey, root):
    assert survey(workspace({}, **root)).found.root_reads == {"": {"libs/core"}}


def test_a_folder_that_is_no_member_passes_its_dependencies_on(survey):
    files = workspace({"dependencies": {"tool": "file:../../tool"}})
    files["tool/package.json"] = {"dependencies": {"core": "file:../libs/core"}}
    packages = survey(files)

    assert "tool" not in packages
    assert (packages["libs/app"].needs, packages["libs/app"].reads) == ({"libs/core"}, {"tool"})


def test_a_tsconfig_reaches_out_of_its_package(survey):
    files = workspace({})
    files["libs/app/tsconfig.json"] = """{
        "extends": "../../tsconfig.base", // a comment
        "include": ["src/**/*"], /* and another */
        "references": [{"path": "../core"},],
    }"""
    files["tsconfig.base.json"] = {"compilerOptions": {"paths": {"other/*": ["libs/other/src/*"]}}}
    app = survey(files)["libs/app"]

    assert app.needs == {"libs/core", "libs/other"}
    assert "tsconfig.base.json" in app.reads


def test_a_tsconfig_extends_a_member_by_name(survey):
    packages = survey({**workspace({}), "libs/app/tsconfig.json": {"extends": ["@acme/core/base.json"]}})

    assert packages["libs/app"].needs == {"libs/core"}


def test_asking_for_a_member_that_is_not_there_is_a_doubt(survey):
    assert survey(workspace({"dependencies": {"gone": "workspace:*"}})).in_doubt == {"libs/app"}
