# Many checks behind one required check. It goes with this in .github/mergebot.yml:
#
#   jobs:
#     "tests {package}": {each: package, checks: All tests}
name: Tests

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
      packages: ${{ steps.plan.outputs.packages }}
    steps:
      - uses: actions/checkout@v4
      - id: plan
        uses: your-org/mergebot/actions/plan@main
        with:
          all: '["api", "core", "web"]'

  test:
    needs: plan
    if: needs.plan.outputs.any == 'true' # GitHub rejects an empty matrix
    runs-on: ubuntu-latest
    strategy:
      matrix:
        package: ${{ fromJSON(needs.plan.outputs.packages) }}
        python: ["3.12", "3.13"]
    steps:
      - uses: actions/checkout@v4
      - run: ./test.sh "$PACKAGE" "$PYTHON"
        env:
          PACKAGE: ${{ matrix.package }}
          PYTHON: ${{ matrix.python }}

  summary:
    name: All tests
    needs: [plan, test]
    # Without `always()` a failure above would skip this job, and branch protection takes a skip for a pass.
    # It is skipped only on a build that asks for no packages, where it has nothing to prove.
    if: always() && needs.plan.outputs.any != 'false'
    runs-on: ubuntu-latest
    steps:
      - run: test "$RESULT" = success
        env:
          RESULT: ${{ needs.test.result }}
