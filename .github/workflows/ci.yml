name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
      - name: Let ordinary users make the namespaces that bubblewrap needs
        run: sudo sysctl -q -e -w kernel.apparmor_restrict_unprivileged_userns=0
      # The outside suite starts servers, and repeats its tests, as `nobody`.
      # The variables are named because sudo-rs, in newer Ubuntus, ignores a bare `--preserve-env`.
      - run: sudo env "PATH=$PATH" "HOME=$HOME" "CI=$CI" .ci/run
      - run: target/lint-tools/deny/bin/cargo-deny check advisories

  macos:
    runs-on: macos-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: tests/run
