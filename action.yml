name: spanbench check
description: Gate a pull request on its service's speed and weight, and on its agent's cost.
inputs:
  base:
    description: The branch to compare with. By default, the pull request's base.
    default: ${{ github.base_ref }}
  arguments:
    description: More arguments for `spanbench check`, quoted as in a shell.
    default: ""
  working-directory:
    description: The folder that holds spanbench.toml.
    default: .
  name:
    description: Tells the comments and pages of several gates apart.
    default: spanbench
  token:
    description: For the comment, which needs the permission pull-requests write. Leave it empty for no comment.
    default: ${{ github.token }}
outputs:
  exit-code:
    description: 0 for a pass or an improvement, 1 for a regression, and 2 if the check could not judge.
    value: ${{ steps.check.outputs.exit-code }}
runs:
  using: composite
  steps:
    # The job's own Python stays first on PATH, since the service may need it. With -I, ours imports nothing of the job's.
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: "3.13"
        update-environment: false
    - name: Install spanbench
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        "$PYTHON" -I -m venv "$RUNNER_TEMP/spanbench-venv"
        "$RUNNER_TEMP/spanbench-venv/bin/python" -I -m pip install --quiet --disable-pip-version-check \
          --constraint "$GITHUB_ACTION_PATH/constraints.txt" "$GITHUB_ACTION_PATH"
    # This step runs the pull request's code, so the token is not in its environment.
    - id: check
      name: Check
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        SPANBENCH_BASE: ${{ inputs.base }}
        SPANBENCH_ARGUMENTS: ${{ inputs.arguments }}
      run: '"$RUNNER_TEMP/spanbench-venv/bin/python" -I -m spanbench.workflows.github check'
    - id: page
      if: ${{ !cancelled() && steps.check.outputs.reports }}
      continue-on-error: true
      uses: actions/upload-artifact@v6
      with:
        name: ${{ inputs.name }}
        path: ${{ steps.check.outputs.reports }}
        overwrite: true
    - name: Report
      if: ${{ !cancelled() }}
      shell: bash
      env:
        SPANBENCH_NAME: ${{ inputs.name }}
        SPANBENCH_TOKEN: ${{ inputs.token }}
        SPANBENCH_REPORTS: ${{ steps.check.outputs.reports }}
        SPANBENCH_PAGE: ${{ steps.page.outputs.artifact-url }}
        SPANBENCH_EXIT_CODE: ${{ steps.check.outputs.exit-code }}
      run: '"$RUNNER_TEMP/spanbench-venv/bin/python" -I -m spanbench.workflows.github report'
