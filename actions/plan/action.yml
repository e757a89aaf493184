name: mergebot plan
description: >-
  Says which jobs and packages a mergebot build asks for. Where there is no plan, everything runs. It needs git, a POSIX
  shell and a checkout of any depth.

inputs:
  all:
    description: What to run when there is no plan, as a JSON array of one or more strings. It does not filter a plan.
    required: true
  each:
    description: What the matrix is made of, `package` or `job`. This is also the name of its one key.
    default: package
  path:
    description: The folder that the repository is checked out in.
    default: .

outputs:
  planned:
    description: "`true` on a mergebot build. `false` anywhere else, and then everything must run."
    value: ${{ steps.plan.outputs.planned }}
  jobs:
    description: The planned jobs, as a JSON array. With no plan, `all`.
    value: ${{ steps.plan.outputs.jobs }}
  packages:
    description: The packages of the planned jobs, as a JSON array. With no plan, `all`.
    value: ${{ steps.plan.outputs.packages }}
  matrix:
    description: 'JSON for `strategy.matrix`, such as `{"package":["api","web"]}`.'
    value: ${{ steps.plan.outputs.matrix }}
  any:
    description: "`false` if the matrix is empty. GitHub rejects an empty matrix, so guard its job with this."
    value: ${{ steps.plan.outputs.any }}

runs:
  using: composite
  steps:
    - id: plan
      shell: sh
      env:
        PLAN_ALL: ${{ inputs.all }}
        PLAN_EACH: ${{ inputs.each }}
        PLAN_PATH: ${{ inputs.path }}
      run: sh "$GITHUB_ACTION_PATH/plan.sh"
