# One check for each package. It goes with this in .github/mergebot.yml:
#
#   jobs:
#     "test ({package})": {each: package}
name: Test

on:
  pull_request:
  push:
    branches: [main, "mergebot/**"]

permissions:
  contents: read

jobs:
  plan:
    runs-on: ubuntu-latest
    outputs:
      any: ${{ steps.plan.outputs.any }}
      matrix: ${{ steps.plan.outputs.matrix }}
    steps:
      - uses: actions/checkout@v4
      - id: plan
        uses: your-org/mergebot/actions/plan@main
        with:
          all: '["api", "core", "web"]'

  test:
    name: test (${{ matrix.package }})
    needs: plan
    if: needs.plan.outputs.any == 'true' # GitHub rejects an empty matrix
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false # a cancelled job leaves no evidence, so it would have to run again
      matrix: ${{ fromJSON(needs.plan.outputs.matrix) }}
    steps:
      - uses: actions/checkout@v4
      - run: ./test.sh "$PACKAGE"
        env:
          PACKAGE: ${{ matrix.package }} # through the environment, a name stays text
