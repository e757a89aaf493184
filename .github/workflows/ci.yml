name: CI

on:
  pull_request:
  push:
    branches: [main, "mergebot/**"]

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
          fetch-depth: 0 # the upgrade test runs the last release
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: .ci/run
        env:
          MERGEBOT_REQUIRE_SHARED: "0" # a checkout has no ../shared
