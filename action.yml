name: stagekeep check
description: Runs `stagekeep check` with the config and the stages of the base branch, so that a pull request can't choose its own checks.
inputs:
  base:
    description: The branch whose config counts
    default: ${{ github.base_ref || github.event.repository.default_branch }}
  check:
    description: With `false`, stagekeep is only installed
    default: "true"
  sarif:
    description: A file to write the findings to, in place of the log
    default: ""
runs:
  using: composite
  steps:
    - id: source
      shell: bash
      run: echo "digest=$(cd "$GITHUB_ACTION_PATH" && find Cargo.* host stages sdk wit -type f -print0 | sort -z | xargs -0 cat | shasum -a 256 | cut -c1-32)" >>"$GITHUB_OUTPUT"
    - id: cache
      uses: actions/cache/restore@v4
      with:
        path: ${{ runner.temp }}/stagekeep/bin
        key: stagekeep-${{ runner.os }}-${{ runner.arch }}-${{ steps.source.outputs.digest }}
    - shell: bash
      run: '"$GITHUB_ACTION_PATH/action/install"'
    # Now, since a failing check would skip it at the job's end.
    - if: steps.cache.outputs.cache-hit != 'true'
      uses: actions/cache/save@v4
      with:
        path: ${{ runner.temp }}/stagekeep/bin
        key: ${{ steps.cache.outputs.cache-primary-key }}
    - if: inputs.check == 'true'
      shell: bash
      env:
        BASE: ${{ inputs.base }}
        SARIF: ${{ inputs.sarif }}
      run: '"$GITHUB_ACTION_PATH/action/check"'
