"""Which edits run which jobs, in a shop where `api` needs `core` and `web` stands alone."""

import json
from contextlib import closing

import pytest

from mergebot.config import read_config
from tests.footprint.support import Repo, executable, link, manifest, submodule, uses

SHOP = {
    "package.json": json.dumps({"private": True, "workspaces": ["packages/*", "packages/web/plugin", "docs/demo"]}),
    "packages/core/package.json": manifest("core"),
    "packages/core/index.js": "core",
    "packages/api/package.json": manifest("api", "core"),
    "packages/api/index.js": "api",
    "packages/web/package.json": manifest("web"),
    "packages/web/index.js": "web",
    "docs/guide.txt": "guide",
}
EACH = 'ignore: ["docs/**", "**.md"]\njobs:\n  "{package}": {each: package}\n'
ALL = {"api", "core", "web"}


@pytest.mark.parametrize(
    ("edit", "jobs"),
    [
        ({"packages/web/index.js": "new"}, {"web"}),
        ({"packages/core/index.js": "new"}, {"core", "api"}),
        ({"packages/web/index.js": executable("web")}, {"web"}),
        ({"packages/web/index.js": None, "packages/web/main.js": "web"}, {"web"}),
        ({'packages/web/caf\udce9 "\n\t*': ""}, {"web"}),
        ({"packages/website/index.js": ""}, ALL),
        ({"Makefile": "new"}, ALL),
        ({"docs/guide.txt": "new", "packages/core/notes/README.md": "new"}, set()),
        ({"docs/demo/package.json": manifest("demo")}, set()),
        ({"packages/new/package.json": manifest("new", "core")}, {"new"}),
        ({"packages/web/package.json": None}, {"api", "core"}),
        ({"packages/core/package.json": None, "packages/core/index.js": None}, {"api", "web"}),
        ({"packages/web/package.json": None, "packages/web/index.js": None}, {"api", "core"}),
    ],
)
def test_an_edit_runs_the_jobs_that_read_it(repo, edit, jobs):
    assert repo.affected(SHOP, EACH, edit) == jobs


def test_packages_in_a_cycle_read_each_other(repo):
    shop = SHOP | {"packages/core/package.json": manifest("core", "api")}
    assert repo.affected(shop, EACH, {"packages/api/index.js": "new"}) == {"api", "core"}


def test_deleting_a_crate_that_the_workspace_still_lists_runs_the_others(repo):
    crates = {f"{name}/Cargo.toml": f'[package]\nname = "{name}"' for name in "ab"}
    workspace = crates | {"Cargo.toml": '[workspace]\nmembers = ["a", "b"]'}
    assert repo.affected(workspace, EACH, {"b/Cargo.toml": None}) == {"a"}


def test_inputs_add_to_a_job_and_override_ignore(repo):
    config = EACH + '  manual: {inputs: ["docs/**"]}\n  site: {package: web, inputs: docs}\n  lint: {}'
    assert repo.affected(SHOP, config, {"docs/guide.txt": "new"}) == {"manual", "site"}
    assert repo.affected(SHOP, config, {"packages/web/index.js": "new"}) == {"web", "site", "lint"}
    assert repo.affected(SHOP, config, {"Makefile": "new"}) == ALL | {"manual", "site", "lint"}


def test_a_package_that_no_job_reads_is_a_warning(repo):
    def warnings(config):
        return repo.surveyor.warnings(*repo.trees(SHOP), read_config(config.encode()))

    config = "jobs:\n  api: {package: api}\n"
    assert warnings(config) == ["No job reads web, so a change there runs every job. Add a job for it."]
    assert warnings(config + "  lint: {}") == warnings(config + '  site: {inputs: "packages/web/**"}') == []


def test_the_config_adds_paths_and_needs_to_a_discovered_package(repo):
    config = EACH + 'packages: {web: {paths: ["assets/**.css"], needs: [core]}}'
    assert repo.affected(SHOP, config, {"assets/deep/a.css": ""}) == {"web"}
    assert repo.affected(SHOP, config, {"assets/a.png": ""}) == ALL
    assert repo.affected(SHOP, config, {"packages/core/index.js": "new"}) == ALL


def test_members_read_their_workspace_manifest_even_if_a_package_claims_it(repo):
    config = EACH + 'packages: {tooling: {paths: ["*"]}}'
    assert repo.affected(SHOP, config, {"package.json": SHOP["package.json"] + "\n"}) == ALL | {"tooling"}


def test_a_package_that_needs_an_unknown_one_reads_everything(repo):
    config = EACH + "packages: {web: {needs: [gone]}}"
    assert repo.affected(SHOP, config, {"packages/api/index.js": "new"}) == {"api", "web"}
    assert repo.layout(SHOP, config).warnings == ["web reads the whole tree: it needs gone, which is no package"]


def test_an_ignored_package_is_read_by_those_that_need_it(repo):
    shop = SHOP | {"docs/demo/package.json": manifest("demo"), "packages/web/package.json": manifest("web", "demo")}
    assert repo.affected(shop, EACH, {"docs/demo/index.js": ""}) == {"demo", "web"}


def test_an_outer_package_reads_the_inner_and_the_inner_reads_the_files_above_it(repo):
    shop = SHOP | {"packages/web/plugin/package.json": manifest("plugin", "core")}
    assert repo.layout(shop).owners("packages/web/plugin/a.js") == {"web", "plugin"}
    assert repo.affected(shop, EACH, {"packages/web/plugin/a.js": ""}) == {"web", "plugin"}
    assert repo.affected(shop, EACH, {"packages/core/index.js": "new"}) == ALL | {"plugin"}
    assert repo.affected(shop, EACH, {"packages/web/.babelrc": ""}) == {"web", "plugin"}
    assert repo.affected(shop, EACH, {"packages/web/src/a.js": ""}) == {"web"}


def test_a_path_dependency_is_read_even_if_ignored(repo):
    shop = SHOP | {
        "packages/web/package.json": json.dumps({"name": "web", "dependencies": {"x": "file:../../docs/x.tgz"}}),
        "docs/x.tgz": "old",
    }
    assert repo.affected(shop, EACH, {"docs/x.tgz": "new"}) == {"web"}


def test_links_are_followed_through_chains_and_linked_folders(repo):
    shop = SHOP | {
        "packages/web/help": link("../../docs/latest/guide"),
        "docs/latest": link("v2"),
        "docs/v2/guide": link("../guide.txt"),
    }
    assert repo.affected(shop, EACH, {"docs/guide.txt": "new"}) == {"web"}
    assert repo.affected(shop, EACH, {"docs/latest": link("v3")}) == {"web"}
    assert repo.affected(shop, EACH, {"docs/v2/other": ""}) == set()


def test_a_link_into_a_package_brings_in_what_that_package_needs(repo):
    shop = SHOP | {"packages/web/client.js": link("../api/index.js")}
    assert repo.affected(shop, EACH, {"packages/core/index.js": "new"}) == ALL


def test_every_job_follows_an_unclaimed_link(repo):
    assert repo.affected(SHOP | {"NOTICE": link("docs/guide.txt")}, EACH, {"docs/guide.txt": "new"}) == ALL


def test_a_glob_sees_through_a_linked_folder(repo):
    shop = SHOP | {"docs/latest": link("../old.md/v2"), "old.md/v2/a.md": "old"}
    config = EACH + '  deep: {inputs: "docs/latest/*.md"}\n  wide: {inputs: "docs/**.md"}'
    assert repo.affected(shop, config, {"old.md/v2/a.md": "new"}) == {"deep", "wide"}


@pytest.mark.parametrize("target", ["loop", "/packages/api", "../../../packages/api", "missing"])
def test_a_link_that_leads_nowhere_in_the_tree_adds_nothing(repo, target):
    assert repo.affected(SHOP | {"packages/web/loop": link(target)}, EACH, {"packages/api/index.js": "new"}) == {"api"}


def test_whatever_lies_beneath_a_submodule_reads_its_commit(repo):
    config = """
        packages: {vendor: {paths: [vendor/**]}, lib: {paths: [vendor/lib/**]}, web: {needs: [lib]}}
        jobs: {"{package}": {each: package}, style: {inputs: "**.css"}}
    """
    edit = {"vendor": submodule(2)}
    assert repo.affected(SHOP | {"vendor": submodule(1)}, config, edit) == {"vendor", "lib", "web", "style"}


@pytest.mark.parametrize(
    ("ignore", "affected"),
    [
        ('["vendor/**", "!vendor/core/**"]', {"all", "core"}),
        ('["vendor/**", "!vendor/core"]', {"all", "core"}),
        ('["vendor/**", "!**.c"]', {"all", "core"}),
        ('["vendor/**", "!vendor/other/**"]', set()),
        ('["**.md", "!**.c", "vendor/**"]', set()),
    ],
)
def test_a_submodule_is_ignored_only_if_no_exception_reaches_into_it(repo, ignore, affected):
    files, edit = SHOP | {"vendor/core": submodule(1)}, {"vendor/core": submodule(2)}
    for packages in ("{}", "{core: {paths: [vendor/core/**]}}"):
        config = f"ignore: {ignore}\npackages: {packages}\njobs: {{all: {{}}, core: {{package: core}}}}"
        assert repo.affected(files, config, edit) == affected


CI = SHOP | {
    ".github/workflows/api.yml": uses("./.github/workflows/shared.yml"),
    ".github/workflows/shared.yml": uses("./docs/setup # first"),
    ".github/workflows/web.yml": uses("'./checked-out/docs/my action'"),
    "docs/setup/action.yml": uses("./docs/inner/"),
    "docs/my action/action.yaml": "",
}


@pytest.mark.parametrize(
    ("path", "jobs"),
    [
        (".github/workflows/api.yml", {"api", "lint"}),
        (".github/workflows/shared.yml", {"api", "lint"}),
        (".github/workflows/web.yml", {"web", "lint"}),
        (".github/workflows/script.sh", {"api", "web", "lint"}),
        (".github/mergebot.yml", {"api", "web", "lint"}),
        ("docs/inner/run.sh", {"api", "web", "lint"}),
        ("docs/my action/run.sh", {"api", "web", "lint"}),
        (".github/CODEOWNERS", set()),
    ],
)
def test_the_definition_of_ci_cannot_be_ignored(repo, path, jobs):
    config = """
        ignore: [.github/**, docs/**]
        jobs: {"{package}": {each: [api, web], workflow: "{package}.yml"}, lint: {}}
    """
    assert repo.affected(CI, config, {path: CI.get(path, "") + "# edited"}) == jobs


@pytest.mark.parametrize("path", [".buildkite/pipeline.yml", ".travis.yml", "Jenkinsfile", ".circleci/test.sh"])
@pytest.mark.parametrize("hiding", ['ignore: "**"', 'packages: {tools: {paths: ["*", ".*/**"]}}'])
def test_nor_can_that_of_another_ci_system_be_ignored_or_claimed(repo, path, hiding):
    config = f"{hiding}\njobs: {{api: {{package: api}}, web: {{package: web}}, lint: {{}}}}"
    assert repo.affected(SHOP | {path: "make test"}, config, {path: "true"}) == {"api", "web", "lint"}


def npm_lock(left_pad):
    entries = {"": {}, "node_modules/left-pad": {"version": left_pad}, "packages/web": {"name": "web"}}
    entries["packages/core"] = {"name": "core", "dependencies": {"left-pad": "*"}}
    entries["packages/api"] = {"name": "api"}
    return json.dumps({"lockfileVersion": 3, "packages": entries})


def test_a_lock_file_counts_by_slice_only_for_its_own_members(repo):
    shop = SHOP | {"package-lock.json": npm_lock("1.0.0")}
    config = EACH + "  audit: {package: web, inputs: package-lock.json}\npackages: {infra: {paths: infra/**}}"
    assert repo.affected(shop, config, {"package-lock.json": npm_lock("2.0.0")}) == {"core", "api", "audit", "infra"}
    assert repo.affected(shop, EACH, {"package-lock.json": None}) == ALL
    assert repo.affected(shop, EACH, {"Cargo.lock": "version = 4"}) == ALL
    assert repo.affected(shop | {"package-lock.json": "{"}, EACH, {"package-lock.json": "{{"}) == ALL


def test_a_tree_may_be_deeper_than_the_stack(repo):
    deep = "packages/web/" + "d/" * 1100
    shop = SHOP | {f"{deep}up": link("file"), f"{deep}file": "old"}
    before, after = repo.trees(shop, shop | {f"{deep}file": "new"})
    assert list(repo.surveyor.explain(before, after, read_config(EACH.encode())).jobs) == ["web"]


def test_a_tree_that_describes_billions_of_links_counts_whole(repo):
    [bomb] = repo.trees({"link": link("nowhere")})
    for _ in range(5):
        bomb = repo.git.run("mktree", stdin="".join(f"40000 tree {bomb}\t{n}\n" for n in range(99)).encode())
    trees = [repo.git.run("mktree", stdin=f"40000 tree {bomb}\t{name}\n".encode()) for name in ("a.md", "b.md")]
    first, second = (repo.surveyor.survey(tree, read_config(b'{ignore: "**", jobs: lint}')).digests for tree in trees)
    assert first != second


def test_sha256_repositories_work_alike(tmp_path):
    with closing(Repo(tmp_path, "sha256")) as repo:
        assert repo.affected(SHOP, EACH, {"packages/core/index.js": "new"}) == {"core", "api"}
        assert repo.affected(SHOP, EACH, {"packages/core/README.md": "new"}) == set()
