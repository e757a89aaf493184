# Enterprise Server has only version 3 of upload-artifact. github.com fails any job that so much as names that version,
# so one action cannot serve both.
name: mergebot verify, for GitHub Enterprise Server
description: Does the same as actions/verify on GitHub Enterprise Server, which has an older upload-artifact.

inputs:
  step:
    description: The step to verify. By default, the one that the build's commit names.
    default: ""
  path:
    description: The folder that the repository is checked out in.
    default: .
  mergebot:
    description: The path of an installed `mergebot`. By default, this action's own is installed, with Python 3.11 or later.
    default: ""

runs:
  using: composite
  steps:
    - shell: sh
      env:
        VERIFY_STEP: ${{ inputs.step }}
        VERIFY_PATH: ${{ inputs.path }}
        VERIFY_MERGEBOT: ${{ inputs.mergebot }}
      run: sh "$GITHUB_ACTION_PATH/../verify.sh"
    - if: ${{ !cancelled() }} # a step that fails its verification has a report too
      uses: actions/upload-artifact@v3.2.2
      with:
        name: mergebot-verify
        path: ${{ runner.temp }}/mergebot-verify
        if-no-files-found: error
