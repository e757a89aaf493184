import pytest

TEXT = """\
version = 1
requires-python = ">=3.11"

[manifest]
members = ["api", "core", "shop", "web"]
overrides = [{ name = "idna", specifier = "<4" }]

[[package]]
name = "shop"
source = { virtual = "." }
dev-dependencies = { dev = [{ name = "ruff" }] }

[[package]]
name = "api"
source = { editable = "packages/api" }
dependencies = [
    { name = "core" },
    { name = "numpy", version = "1.0", source = { registry = "pypi" }, marker = "sys_platform == 'win32'" },
]

[[package]]
name = "core"
source = { editable = "./packages/core" }
optional-dependencies = { fast = [{ name = "numpy", version = "2.0", source = { registry = "mirror" } }] }

[[package]]
name = "web"
source = { virtual = "packages/web" }
dev-dependencies = { test = [{ name = "numpy", version = "2.0", source = { registry = "pypi" } }] }
""" + "".join(
    f"""
[[package]]
name = "{name}"
version = "{version}"
source = {{ registry = "{registry}" }}
sdist = {{ hash = "{name}-{version}-{registry}", upload-time = 2026-01-01T00:00:00Z }}
"""
    for name, version, registry in [
        ("numpy", "1.0", "pypi"),
        ("numpy", "2.0", "pypi"),
        ("numpy", "2.0", "mirror"),
        ("ruff", "1.0", "pypi"),
        ("mypy", "1.0", "pypi"),
    ]
)
EVERYONE = {"api", "core", "web"}


@pytest.fixture
def uv(lock_file):
    return lock_file("uv.lock", TEXT)


def test_forks_are_followed_through_markers_extras_and_groups(uv):
    assert uv.moved_by("numpy-1.0-pypi") == {"api"}
    assert uv.moved_by("numpy-2.0-mirror") == {"api", "core"}
    assert uv.moved_by("numpy-2.0-pypi") == {"web"}


def test_the_roots_tools_and_the_settings_are_everyones(uv):
    assert uv.moved_by("ruff-1.0-pypi") == EVERYONE
    assert uv.moved_by(">=3.11") == EVERYONE
    assert uv.moved_by("<4") == EVERYONE


def test_a_root_that_is_no_project_lists_its_tools_in_the_manifest(uv):
    assert uv.moved_by("mypy-1.0-pypi") == set()

    uv = uv.edited("[manifest]", '[manifest]\ndependency-groups = { dev = [{ name = "mypy", specifier = ">=1" }] }')

    assert uv.moved_by("mypy-1.0-pypi") == EVERYONE


def test_a_new_member_disturbs_nobody(uv):
    assert uv.moved_by('members = ["api"', 'members = ["admin", "api"') == set()


def test_a_member_that_the_root_only_ships_is_not_everyones(uv):
    root = 'source = { virtual = "." }'
    uv = uv.edited(root, root + '\ndependencies = [{ name = "web" }, { name = "mypy" }]')

    assert uv.moved_by("numpy-2.0-pypi") == {"web"}
    assert uv.moved_by('name = "web"\nsource', 'name = "web"\nversion = "2"\nsource') == {"web"}
    assert uv.moved_by("mypy-1.0-pypi") == EVERYONE
    assert uv.edited('[{ name = "ruff" }]', '[{ name = "web" }]').moved_by("numpy-2.0-pypi") == EVERYONE
