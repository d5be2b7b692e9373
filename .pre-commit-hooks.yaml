- id: stagekeep-check
  name: stagekeep check
  description: Runs the project's `check` route on what is staged. `stagekeep` has to be on PATH.
  entry: stagekeep check --staged
  language: system
  pass_filenames: false
  always_run: true
