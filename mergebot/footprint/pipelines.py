"""Where CI systems other than GitHub Actions usually keep their definitions, as globs."""

_BY_SYSTEM = {
    "AppVeyor": ".?appveyor.ya?ml",
    "Azure Pipelines": ".?azure-pipelines*.ya?ml .?azure-pipelines/** .pipelines/** .vsts-ci.ya?ml",
    "Bamboo": "bamboo-specs/**",
    "Bitbucket Pipelines": "bitbucket-pipelines.ya?ml",
    "Bitrise": "bitrise.ya?ml .bitrise/**",
    "Buddy": "buddy.ya?ml .buddy/**",
    "Buildkite": ".buildkite/** buildkite.ya?ml buildkite.json buildkite/pipeline*",
    "CircleCI": ".circleci/**",
    "Cirrus CI": ".cirrus.ya?ml .cirrus.star .cirrus/**",
    "Cloud Build": "cloudbuild*.ya?ml cloudbuild*.json .cloudbuild/**",
    "CodeBuild": "buildspec*.ya?ml .codebuild/**",
    "Codefresh": "codefresh.ya?ml .codefresh/**",
    "Codemagic": "codemagic.ya?ml",
    "Drone": ".drone.ya?ml .drone.jsonnet .drone.star .drone.starlark .drone.script .drone/**",
    "Evergreen": ".evergreen.ya?ml .evergreen/**",
    "GitLab": ".gitlab-ci.ya?ml .gitlab-ci/** .gitlab/ci/**",
    "GoCD": "*.gocd.ya?ml *.gopipeline.json",
    "Harness": ".harness/**",
    "Jenkins": "Jenkinsfile Jenkinsfile[-._]* *.[Jj]enkinsfile .jenkins/** .lighthouse/** jenkins-x.ya?ml",
    "Packit": ".?packit.ya?ml",
    "Prow": ".prow.ya?ml .prow/** .ci-operator.ya?ml",
    "Screwdriver": "screwdriver.ya?ml",
    "Semaphore": ".semaphore/**",
    "SourceHut": ".build.ya?ml .builds/**",
    "Taskcluster": ".taskcluster.ya?ml",
    "TeamCity": ".teamcity/** .teamcity.ya?ml",
    "Tekton": ".tekton/**",
    "Travis CI": ".travis.ya?ml .travis/**",
    "Vela": ".vela.ya?ml",
    "Woodpecker": ".woodpecker.ya?ml .woodpecker/**",
    "Zuul": ".?zuul.ya?ml .?zuul.d/**",
    "several": ".ci/**",
}

# These are part of every digest, so a change to them needs a new FORMAT.
AT_THE_TOP = tuple(pattern for patterns in _BY_SYSTEM.values() for pattern in patterns.split())

# These systems are told where the file is, so a monorepo often has one for each package.
ANYWHERE = tuple(
    f"**/{name}"
    for name in (
        "Jenkinsfile",
        "Jenkinsfile[-._]*",
        "*.Jenkinsfile",
        "azure-pipelines*.ya?ml",
        "buildspec*.ya?ml",
        "cloudbuild*.ya?ml",
        "cloudbuild*.json",
        "*.gitlab-ci.ya?ml",
        ".buildkite/**",
        ".circleci/**",
    )
)
