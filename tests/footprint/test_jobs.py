from mergebot.planning.facts import RequiredCheck
from mergebot.planning.model import Job
from tests.footprint.support import manifest
from tests.footprint.test_inputs import SHOP


def test_without_jobs_in_the_config_the_required_checks_are_the_jobs(repo):
    required = [RequiredCheck("unit", app_id=7), RequiredCheck("changelog")]
    survey = repo.survey(SHOP, "jobs: {changelog: {only: pull_request}}", required)
    assert survey.jobs == {"unit": Job("unit", app_id=7)}


def test_a_job_for_each_package_is_filled_in_with_its_name(repo):
    config = """
        jobs:
          "test {package}":
            {each: [packages/**, "!web", "!packages/core/**"], checks: "ci / {package}*", workflow: "{package}.yml",
             expires: 1h, accept_skipped: true, reuse_pull_request: true}
    """
    assert repo.survey(SHOP, config, [RequiredCheck("ci / api (3.11)", 7), RequiredCheck("other", 8)]).jobs == {
        "test api": Job(
            "test api",
            ("ci / api*",),
            "api.yml",
            7,
            True,
            3600,
            reuse_pull_request=True,
            promised=True,
            package="api",
            each="test {package}",
            folder="packages/api",
        )
    }


def test_a_job_that_finds_no_package_reads_the_whole_tree(repo):
    config = 'jobs: {"test {package}": {each: [mobile-*]}, ios: {package: ios}, lint: {}}'
    assert repo.affected(SHOP, config, {"packages/web/index.js": "new"}) == {"test {package}", "ios", "lint"}
    assert repo.survey(SHOP, config).jobs["test {package}"].checks == ("test *",)


def test_jobs_of_one_name_merge_on_the_stricter_terms(repo):
    config = """
        jobs:
          "test {package}": {each: package, accept_skipped: true}
          test web: {package: api, checks: browser, expires: 1h}
    """
    assert repo.survey(SHOP, config).jobs["test web"] == Job("test web", ("browser", "test web"), expires=3600)
    assert repo.affected(SHOP, config, {"packages/api/index.js": "new"}) == {"test api", "test web"}
    assert repo.affected(SHOP, config, {"packages/web/index.js": "new"}) == {"test web"}


def test_jobs_of_one_name_but_different_workflows_both_remain(repo):
    jobs = repo.survey(SHOP, 'jobs: {"{package}": {each: [web]}, web: {workflow: e2e.yml}}').jobs
    assert {name: job.workflow for name, job in jobs.items()} == {"web": None, "web (e2e.yml)": "e2e.yml"}


def test_packages_of_one_name_are_told_apart_by_folder(repo):
    shop = SHOP | {"packages/next/package.json": manifest("web")}
    assert list(repo.layout(shop).packages) == ["api", "core", "web@packages/next", "web@packages/web"]
    assert repo.layout(shop, "ignore: packages/next/**").packages["web"].directory == "packages/web"


def test_a_digest_covers_the_entry_but_not_how_long_evidence_lasts(repo):
    def digest(entry):
        return repo.survey(SHOP, f"jobs: {{lint: {{}}, unit: {entry}}}").digests["unit"]

    assert digest("{package: api}") == digest("{package: api, expires: 7d, accept_skipped: false}")
    assert digest("{package: api}") != digest("{package: api, accept_skipped: true}")
