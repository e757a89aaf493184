import json

import pytest

ENTRIES = {
    "": {"workspaces": ["packages/*"], "devDependencies": {"eslint": "*"}},
    "packages/api": {"dependencies": {"core": "*", "ms": "1"}, "optionalDependencies": {"fsevents": "*", "gone": "*"}},
    "packages/core": {"devDependencies": {"@types/node": "*"}},
    "packages/web": {"dependencies": {"ms": "2", "react-dom": "*"}},
    "packages/api/node_modules/ms": {"integrity": "nested-ms"},
    "packages/web/node_modules/stray": {"integrity": "stray-sum"},
    "node_modules/core": {"link": True, "resolved": "packages/core"},
    "node_modules/@types/node": {"integrity": "types-sum"},
    "node_modules/eslint": {"integrity": "eslint-sum"},
    "node_modules/fsevents": {"integrity": "fsevents-sum", "dependencies": {"nan": "*"}, "bundleDependencies": ["nan"]},
    "node_modules/ms": {"integrity": "hoisted-ms"},
    "node_modules/react": {"integrity": "react-sum"},
    "node_modules/react-dom": {"peerDependencies": {"react": "*", "absent": "*"}},
    "node_modules/unused": {"integrity": "unused-sum"},
}


@pytest.fixture
def npm(lock_file):
    legacy = {"ms": {"integrity": "for-npm-6"}}
    return lock_file(
        "package-lock.json", json.dumps({"lockfileVersion": 2, "packages": ENTRIES, "dependencies": legacy})
    )


def test_the_nearest_node_modules_wins(npm):
    assert npm.moved_by("nested-ms") == {"api"}
    assert npm.moved_by("hoisted-ms") == {"web"}


def test_a_new_entry_that_shadows_an_old_one_is_seen(npm):
    assert npm.moved_by('"node_modules/unused"', '"packages/node_modules/ms"') == {"web"}


def test_links_peers_and_optional_packages_are_followed(npm):
    assert npm.moved_by("types-sum") == {"api", "core"}
    assert npm.moved_by("react-sum") == {"web"}
    assert npm.moved_by("fsevents-sum") == {"api"}


def test_whatever_is_installed_inside_a_member_is_its_own(npm):
    assert npm.moved_by("stray-sum") == {"web"}


def test_the_roots_tools_are_everyones(npm):
    assert npm.moved_by("eslint-sum") == {"api", "core", "web"}


def test_a_missing_peer_optional_or_bundled_package_widens_nothing_until_it_appears(npm):
    assert npm.moved_by("unused-sum") == set()
    assert npm.moved_by("node_modules/unused", "node_modules/absent") == {"web"}


def test_the_copy_for_npm_6_is_left_out(npm):
    assert npm.moved_by("for-npm-6") == set()
