"""Which changed paths belong to the control plane, and which workflows a build starts."""

import pytest

from mergebot.actions.triggers import is_started
from mergebot.footprint import Surveyor
from mergebot.git import Git
from tests.world.git import git

FILE, PROGRAM, LINK = "100644", "100755", "120000"
BASE = {
    ".github/workflows/ci.yml": (FILE, "on: push\njobs: {a: {steps: [{uses: ./tools/setup}]}}"),
    ".github/CODEOWNERS": (LINK, "../meta/owners"),
    ".cirrus.yml": (LINK, "meta/pipeline.yml"),
    "src/Jenkinsfile": (LINK, "../meta/groovy"),
    "meta/owners": (FILE, "* @acme/core"),
    "tools/setup/action.yml": (FILE, "runs: {}"),
    "tools/setup/lib": (LINK, "../../shared"),
    "shared/run.sh": (FILE, "true"),
    "unused/action.yaml": (FILE, "runs: {}"),
    "deploy/hosts": (FILE, "a"),
    "src/app.py": (FILE, "pass"),
}


@pytest.fixture
def touched(tmp_path):
    git(tmp_path, "init", "--quiet", "--bare", "--template=")
    objects = Git(tmp_path)

    def tree(files):
        rows = (f"M {one[0]} inline {path}\ndata {len(one[1])}\n{one[1]}\n" for path, one in files.items() if one)
        script = f"commit refs/x\nmark :1\ncommitter A <a@b> 0 +0000\ndata 0\n{''.join(rows)}\nget-mark :1\n"
        return objects.commit(git(tmp_path, "fast-import", "--quiet", "--force", stdin=script.encode())).tree

    def among(edits):
        surveyor, before = Surveyor(objects.read_object), tree(BASE)
        plane = surveyor.control_plane(before, ["deploy", "!deploy/README"])
        return plane.among(surveyor.changed_files(before, tree(BASE | edits)))

    yield among
    objects.close()


def test_the_control_plane_is_found_however_it_is_reached(touched):
    edited = ["meta/owners", "shared/run.sh", "unused/index.js", "new/action.yml", "deploy/hosts", "docs/CODEOWNERS"]
    edited += [".GitHub/Workflows/x.yml", "Tools/Setup/x", "codeowners", ".github/mergebot.yml", ".github/actions/a/b"]
    innocent = ["src/app.py", "deploy/README", "docs/guide.md", ".github/FUNDING.yml", *(f"a/{n}" for n in range(3500))]

    assert touched(dict.fromkeys([*innocent, *edited], (FILE, "new"))) == sorted(edited)


def test_other_ci_systems_files_belong_to_it(touched):
    usual = """
        .buildkite/pipeline.yml .buildkite/hooks/pre-command buildkite.yaml buildkite/pipeline.json .circleci/config.yml
        .gitlab-ci.yml .gitlab/ci/test.yml Jenkinsfile Jenkinsfile.nightly services/api/Jenkinsfile azure-pipelines.yml
        .azure-pipelines/test.yml .travis.yml .drone.yml .drone.star .woodpecker.yaml .woodpecker/test.yml .cirrus.yml
        appveyor.yml .appveyor.yml bitbucket-pipelines.yml cloudbuild.yaml api/cloudbuild.json buildspec.yml .prow.yaml
        .semaphore/semaphore.yml .teamcity/settings.kts .tekton/pull.yaml zuul.yaml .zuul.yaml zuul.d/jobs.yaml
    """
    edited = usual.split()
    innocent = ["docs/jenkins.md", "src/travis.yml", "buildkite/client.go", "src/JenkinsfileParser.java", "drone.py"]

    assert touched(dict.fromkeys([*innocent, *edited], (FILE, "new"))) == sorted(edited)


def test_so_do_the_targets_of_their_links(touched):
    assert touched({"meta/pipeline.yml": (FILE, "true"), "meta/groovy": (FILE, "true"), "meta/x": (FILE, "")}) == [
        "meta/groovy",
        "meta/pipeline.yml",
    ]


def test_renames_modes_and_links_count(touched):
    workflow = ".github/workflows/ci.yml"

    assert touched({workflow: None, "attic/ci.yml": BASE[workflow]}) == [workflow]
    assert touched({"shared/run.sh": (PROGRAM, "true")}) == ["shared/run.sh"]
    assert touched({"docs": (LINK, "src")}) == ["docs"]


@pytest.mark.parametrize(
    ("on", "started"),
    [
        ("push", True),
        ("[pull_request, push]", True),
        ("{push: }", True),
        ("{push: {branches: [main, 'mergebot/**']}}", True),
        ("{push: {branches: main}}", False),
        ("{push: {branches-ignore: ['mergebot/**']}}", False),
        ("{push: {tags: ['v*']}}", False),
        ("{push: {paths: ['src/**']}}", False),
        ("{push: {paths: ['.github/**']}}", True),
        ("{push: {paths-ignore: ['.github/**']}}", False),
        ("workflow_call", False),
        ("{unreadable", True),
    ],
)
def test_triggers_say_whether_a_build_starts_a_workflow(on, started):
    assert is_started(f"on: {on}".encode(), "mergebot/main/1", [".github/workflows/ci.yml"]) is started
