# yaml-language-server: $schema=../mergebot.schema.json
# A uv, npm, pnpm, Yarn, Cargo or Go workspace, whose packages are found from their manifests.
ignore: ["docs/**", "*.md"]
jobs:
  "test ({package})": {each: package}
  lint: {}
  changelog: {only: pull_request}
