import pytest

NINE = """\
---
lockfileVersion: '9.0'
importers:
  .: {packageManagerDependencies: {pnpm: {specifier: '11', version: pnpm-itself}}}
---
lockfileVersion: '9.0'
catalogs:
  default:
    react: {specifier: ^18.1, version: 18.1.0}
    unused: {specifier: ^7.7, version: 7.7.0}
  legacy:
    react: {specifier: ^17.1, version: 17.1.0}
patchedDependencies:
  '@ui/kit': {hash: f0, path: patches/kit}
importers:
  .:
    devDependencies:
      nx: {specifier: '1', version: 1.0.0}
  packages/api:
    dependencies:
      core: {specifier: 'workspace:*', version: 'link:../core/dist'}
      assets: {specifier: 'link:../../assets', version: 'link:../../assets'}
      react: {specifier: 'catalog:legacy', version: 17.1.0}
  packages/core:
    devDependencies:
      old-ts: {specifier: 'npm:typescript@5', version: typescript@5.0.0}
  packages/web:
    dependencies:
      '@ui/kit': {specifier: '1', version: 1.0.0(patch_hash=f0)(react@18.1.0)}
      react: {specifier: 'catalog:', version: 18.1.0}
packages:
  '@ui/kit@1.0.0': {resolution: {integrity: kit-sum}}
  fsevents@2.0.0: {resolution: {integrity: fsevents-sum}}
  nx@1.0.0: {resolution: {integrity: nx-sum}}
  react@17.1.0: {resolution: {integrity: old-react-sum}}
  react@18.1.0: {resolution: {integrity: new-react-sum}}
  typescript@5.0.0: {resolution: {integrity: compiler-sum}}
snapshots:
  '@ui/kit@1.0.0(patch_hash=f0)(react@18.1.0)':
    dependencies: {react: 18.1.0}
    optionalDependencies: {fsevents: 2.0.0}
  fsevents@2.0.0: {}
  nx@1.0.0: {}
  react@17.1.0: {}
  react@18.1.0: {}
  typescript@5.0.0: {}
"""
SIX = """\
lockfileVersion: '6.0'
importers:
  packages/api:
    dependencies:
      kit: {specifier: '1', version: 1.0.0(react@18.1.0)}
  packages/core:
    dependencies:
      old-ts: {specifier: 'npm:typescript@5', version: /typescript@5.0.0}
  packages/web:
    dependencies:
      left: {specifier: 'github:acme/left', version: github.com/acme/left/abc}
packages:
  /kit@1.0.0(react@18.1.0): {dependencies: {react: 18.1.0}}
  /react@18.1.0: {resolution: {integrity: react-sum}}
  /typescript@5.0.0: {resolution: {integrity: compiler-sum}}
  github.com/acme/left/abc: {resolution: {tarball: left-url}}
"""
EVERYONE = {"api", "core", "web"}


@pytest.fixture
def pnpm(lock_file):
    return lock_file("pnpm-lock.yaml", NINE)


def test_a_snapshot_leads_to_its_package_and_its_dependencies(pnpm):
    assert pnpm.moved_by("kit-sum") == {"web"}
    assert pnpm.moved_by("fsevents-sum") == {"web"}
    assert pnpm.moved_by("old-react-sum") == {"api"}


def test_aliases_and_links_are_followed(pnpm):
    assert pnpm.moved_by("compiler-sum") == {"api", "core"}


def test_a_snapshot_may_link_back_to_a_member(pnpm):
    pnpm = pnpm.edited("{react: 18.1.0}", "{core: 'link:packages/core'}")

    assert pnpm.moved_by("compiler-sum") == EVERYONE
    assert pnpm.moved_by("old-react-sum") == {"api"}


def test_a_workspace_link_to_no_member_widens(pnpm):
    assert pnpm.edited("../core/dist", "../lost").moved_by("kit-sum") == {"api", "web"}


def test_a_missing_checksum_or_catalog_entry_widens(pnpm):
    assert pnpm.edited("fsevents@2.0.0: {resolution", "other@2.0.0: {resolution").moved_by("^7.7") == {"web"}
    assert pnpm.edited("catalog:legacy", "catalog:lost").moved_by("^7.7") == {"api"}


def test_only_the_catalog_entries_in_use_count(pnpm):
    assert pnpm.moved_by("^18.1") == {"web"}
    assert pnpm.moved_by("^17.1") == {"api"}
    assert pnpm.moved_by("^7.7") == set()


@pytest.mark.parametrize("shared", ["nx-sum", "patches/kit", "pnpm-itself"])
def test_the_roots_tools_patches_and_earlier_documents_are_everyones(pnpm, shared):
    assert pnpm.moved_by(shared) == EVERYONE


def test_version_6_has_peers_aliases_and_git_sources_too(lock_file):
    pnpm = lock_file("pnpm-lock.yaml", SIX)

    assert pnpm.moved_by("react-sum") == {"api"}
    assert pnpm.moved_by("compiler-sum") == {"core"}
    assert pnpm.moved_by("left-url") == {"web"}
