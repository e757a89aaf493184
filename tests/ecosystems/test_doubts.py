"""Whatever is wrong with a manifest, discovery finishes and claims no less than it should."""

import json
import tomllib

import pytest

# In each tree, `app` depends on `core`, whose manifest comes last.
TREES = {
    "python": {
        "pyproject.toml": '[tool.uv.workspace]\nmembers = ["*"]\n',
        "app/pyproject.toml": '[project]\nname = "app"\ndependencies = ["acme"]\n',
        "core/pyproject.toml": '[project]\nname = "acme"\n',
    },
    "npm": {
        "package.json": '{"workspaces": ["*"]}\n',
        "app/package.json": '{"name": "app", "dependencies": {"acme": "1"}}\n',
        "core/package.json": '{"name": "acme"}\n',
    },
    "cargo": {
        "Cargo.toml": '[workspace]\nmembers = ["*"]\n',
        "app/Cargo.toml": '[package]\nname = "app"\n[dependencies]\nacme.path = "../core"\n',
        "core/Cargo.toml": '[package]\nname = "acme"\n',
    },
    "go": {
        "go.work": "use ./app\nuse ./core\n",
        "app/go.mod": "module app\nrequire acme v1.0.0\n",
        "core/go.mod": "module acme\n",
    },
}
RUBBISH = {"conflict": "<<<<<<< ours\n", "binary": b"\xff\x00\x80", "deep": "a = " + "[" * 5000, "link": None}

each_tree = pytest.mark.parametrize("tree", TREES.values(), ids=TREES)
each_rubbish = pytest.mark.parametrize("rubbish", RUBBISH.values(), ids=RUBBISH)


@each_tree
def test_files_from_windows_read_as_clean(survey, tree):
    packages = survey({path: "\ufeff" + content.replace("\n", "\r\n") for path, content in tree.items()})

    assert packages == survey(tree)
    assert packages["app"].needs == {"core"}


@each_tree
@each_rubbish
def test_an_unreadable_package_is_in_doubt_and_keeps_its_dependents(survey, tree, rubbish):
    manifest = list(tree)[-1]
    packages = survey({**tree, manifest: rubbish})

    assert packages["core"].doubt.startswith(manifest)
    assert packages["core"].doubt in packages.found.warnings
    assert packages["app"].doubt or "core" in packages["app"].needs


@each_tree
@each_rubbish
def test_an_unreadable_root_leaves_no_package_certain(survey, tree, rubbish):
    packages = survey({**tree, next(iter(tree)): rubbish})

    assert packages.in_doubt == set(packages)


@each_tree
def test_a_broken_fixture_troubles_nobody(survey, tree):
    fixture = list(tree)[-1].replace("core/", "core/tests/broken/")

    assert survey({**tree, fixture: "<<<<<<<"}) == survey(tree)


@pytest.mark.parametrize(
    ("ecosystem", "path", "content"),
    [
        ("python", "app/pyproject.toml", '[project]\nname = "app"\ndependencies = "acme"'),
        ("python", "app/requirements.txt", "-r missing.txt"),
        ("python", "app/requirements.txt", "-r base.pip"),
        ("python", "app/requirements.txt", "-e ${LIBS}/core"),
        ("npm", "app/package.json", {"name": "app", "dependencies": ["acme"]}),
        ("npm", "app/package.json", {"name": "app", "dependencies": {"acme": "file:../../shop/core"}}),
        ("npm", "app/tsconfig.json", {"extends": "../base.json"}),
        ("npm", "app/tsconfig.json", {"include": ["../*/src"]}),
        ("cargo", "app/Cargo.toml", '[package]\nname = "app"\n[dependencies]\nacme.path = 1'),
        ("cargo", "app/Cargo.toml", '[package]\nname = "app"\n[dependencies]\nacme.workspace = true'),
        ("go", "app/go.mod", "module app\nrequire (\n"),
    ],
)
def test_a_dependency_that_cannot_be_followed_is_a_doubt_for_that_package_alone(survey, ecosystem, path, content):
    assert survey({**TREES[ecosystem], path: content}).in_doubt == {"app"}


@pytest.mark.parametrize(
    "content", ["packages: [", "packages: 3", "x: !!bool maybe", "overrides: &a {b: *a}", "packages: ['@(app|core)']"]
)
def test_unreadable_pnpm_settings_leave_no_package_certain(survey, content):
    packages = survey({**TREES["npm"], "pnpm-workspace.yaml": content})

    assert packages.in_doubt == set(packages)
    assert packages.found.warnings[0].startswith("pnpm-workspace.yaml")


def with_one_wrong_value(document):
    yield from (7, True, "text", [[]], {"key": 7})
    if isinstance(document, dict):
        for key, value in document.items():
            yield from ({**document, key: wrong} for wrong in with_one_wrong_value(value))
    elif isinstance(document, list):
        yield from ([wrong] for wrong in with_one_wrong_value(document[0]))


def inline_toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)} = {inline_toml(inner)}" for key, inner in value.items()) + "}"
    return f"[{', '.join(map(inline_toml, value))}]" if isinstance(value, list) else json.dumps(value)


@pytest.mark.parametrize("ecosystem", ["python", "npm", "cargo"])
@pytest.mark.parametrize("position", [0, 1], ids=["root", "member"])
def test_a_wrong_type_anywhere_never_raises(survey, ecosystem, position):
    path, content = list(TREES[ecosystem].items())[position]
    document = json.loads(content) if ecosystem == "npm" else tomllib.loads(content)

    for wrong in with_one_wrong_value(document):
        if ecosystem != "npm" and isinstance(wrong, dict):
            content = "\n".join(f"{key} = {inline_toml(value)}" for key, value in wrong.items())
        else:
            content = json.dumps(wrong)
        assert set(survey({**TREES[ecosystem], path: content})) <= {"app", "core"}


@pytest.mark.parametrize("content", ["a: " + "[" * 100_000, "-\n" + " -" * 100_000], ids=["brackets", "dashes"])
def test_pnpm_settings_that_are_nested_too_deeply_are_a_doubt(survey, content):
    packages = survey({**TREES["npm"], "pnpm-workspace.yaml": content})

    assert packages.found.warnings[0].startswith("pnpm-workspace.yaml")
