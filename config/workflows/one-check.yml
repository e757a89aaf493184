# One check for all the packages that a build asks for. It goes with this in .github/mergebot.yml:
#
#   jobs:
#     "types {package}": {each: package, checks: Types}
name: Types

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

  types:
    name: Types
    needs: plan
    # With no packages, skip: a success would claim that something was checked.
    # If `plan` failed, run and fail: branch protection takes a skip for a pass.
    if: ${{ !cancelled() && needs.plan.outputs.any != 'false' }}
    runs-on: ubuntu-latest
    steps:
      - if: needs.plan.result != 'success'
        run: exit 1
      - uses: actions/checkout@v4
      - run: ./check-types.sh "$PACKAGES"
        env:
          PACKAGES: ${{ join(fromJSON(needs.plan.outputs.packages), ',') }}
