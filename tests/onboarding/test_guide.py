"""The workflow in the guide to lanes gives lanes."""

import json

from tests.docs.pages import ROOT, blocks


def test_changes_to_two_packages_share_no_job(clone):
    workflow = next(blocks((ROOT / "docs/how-to/lanes.md").read_text(encoding="utf-8"))).text
    manifests = {
        f"packages/{name}/package.json": json.dumps({"name": name, "scripts": {"test": "node --test"}})
        for name in ("api", "web")
    }
    clone.commit(
        {"ci.yml": workflow, "package.json": "{}", "pnpm-workspace.yaml": "packages: [packages/*]", **manifests}
    )
    clone.init()

    api, web = (set(clone.jobs_needed_by({f"packages/{name}/index.js": "1"})) for name in ("api", "web"))

    assert (len(api), len(web), api & web) == (2, 2, set())
