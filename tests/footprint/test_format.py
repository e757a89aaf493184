from tests.footprint.test_inputs import SHOP, npm_lock
from tests.footprint.test_slices import CRATES

RECORDED = {
    "a": "43c9a03810be07d7",
    "api": "d4c3947298968986",
    "docs": "52366f38ac8bb863",
    "infra": "5123d6084fc706ee",
    "lint": "5a55aa73a7d9b460",
    "tool": "4d0799038b43af31",
    "plain": "9a1c8f119d73f693",
}


def test_digests_stay_as_they_were_released(repo):
    """Certificates hold digests for good, so this covers each kind of job over several ecosystems."""
    files = SHOP | CRATES | {"package-lock.json": npm_lock("1"), "infra/requirements.txt": "-e ../py"}
    files |= {"go/go.mod": "module tool", ".github/workflows/ci.yml": "", "Makefile": ""}
    config = """
        ignore: docs/**
        packages: {infra: {paths: infra/**}}
        jobs: {"{package}": {each: [a, api, infra, tool]}, docs: {inputs: docs/**, workflow: ci.yml}, lint: {}}
    """
    digests = repo.survey(files, config).digests | repo.survey(files, "jobs: [plain]").digests
    assert {job: digest.removeprefix("sha256:")[:16] for job, digest in digests.items()} == RECORDED, (
        "The same tree has new digests. Raise FORMAT in mergebot/planning/certificate.py, and keep these for the audit."
    )
