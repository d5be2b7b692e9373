# Copy this to .github/workflows/. Each job is one worker, and they share the ready specs through claims.
name: stagekeep workers

on:
  schedule: [{ cron: "17 * * * *" }]
  workflow_dispatch:

permissions:
  contents: read

concurrency: stagekeep-workers

jobs:
  worker:
    runs-on: ubuntu-latest
    timeout-minutes: 330
    strategy:
      fail-fast: false
      matrix:
        worker: [1, 2, 3, 4]
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          persist-credentials: false
      # Write the repository that you take stagekeep from, and pin a commit.
      - uses: OWNER/stagekeep@COMMIT
        with:
          check: false
      - name: Install the agent
        run: npm install --global @anthropic-ai/claude-code
      - run: stagekeep stage sync --config-ref HEAD
      - name: Build the ready specs
        env:
          # A classic token with `repo`. A pull request that the job's own token opens starts no CI.
          GH_TOKEN: ${{ secrets.STAGEKEEP_TOKEN }}
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
        run: stagekeep flow --auto --all --claim --max-time 5h --config-ref HEAD
