# yaml-language-server: $schema=../mergebot.schema.json
label: merge-queue
method: squash
runners: 20
retries: 1
retry_only_flaky: false
budget: {author: 20, queue: 100}
override_label: merge-retry
batches: {size: 10, through_merge_api: false}
patience: 1h
priority_labels: [hotfix, merge-first]
long_lived: [integration, "epic/*"]
freeze: [{start: Fri 17:00, end: Mon 08:00, zone: Europe/Berlin, reason: Nobody is on call}]
hotfix_label: hotfix
timeouts: {start: 10m, finish: 2h}
gate: {paths: ["deploy/**"], solo: false, workflow: verify.yml, ignore_artifacts: ["junit-*"]}
ignore: ["docs/**"]
filtered_out: ["**.png"]
written_for: {md5.yml: "3f9a1c0b77d2"}
discover: [python, npm, cargo, go-packages, maven, gradle]

packages:
  api: {paths: ["services/api/**"], needs: [core]}
  core: {paths: ["libs/core/**"]}
  md-5: {paths: ["libs/md5/**"]}

jobs:
  # One job, and one check, for each package.
  "test ({package})": {each: package, reuse_pull_request: true, pytest: true}
  # One check proves every package that the plan asked for.
  "types {package}": {each: package, checks: Types, plain_files: ["**/tsconfig.json"], tests: ["**.ts"]}
  # All the checks of a matrix.
  api-matrix: {package: api, checks: "tests / api-*"}
  # A workflow's whole run.
  md5: {package: md-5, workflow: md5.yml}
  docs: {inputs: ["docs/**"], expires: 7d, accept_skipped: true}
  lint: {}
  preview: {steps: [staging]}
  changelog: {only: pull_request}

steps:
  wheel: {run: "python -m build", inputs: ["src/**", pyproject.toml], outputs: ["dist/*"]}
  app: {run: 'docker build --push -t "$MERGEBOT_IMAGE" .', image: ghcr.io/acme/app, env: [BUILDKIT_SYNTAX]}
  announce: {run: ./announce.sh, outside_effects: true}
  staging: {run: ./provision.sh, probe: ./list-resources.sh}
