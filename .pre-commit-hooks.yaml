- id: stagekeep-check
  name: stagekeep check
  description: Runs the project's `check` route on the files that pre-commit selects. `stagekeep` has to be on PATH.
  entry: stagekeep check --pre-commit
  # So that no file's name is taken for a flag. End your own `args` with it too.
  args: ["--"]
  language: system
  stages: [pre-commit, pre-merge-commit, manual]
  # Links and submodules too, so that the verdict can say that they were all there was.
  types: []
  # The project's commands have to see a commit that only removes files.
  always_run: true
  require_serial: true
  minimum_pre_commit_version: "3.2.0"
