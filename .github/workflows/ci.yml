name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version-file: .python-version
      - uses: actions/cache@v4
        with:
          path: ~/.cache/huggingface
          key: models
      - run: .ci/run
      - run: make test-paper
      - name: Show the change in the metrics
        if: ${{ github.event_name == 'pull_request' && !cancelled() }}
        env:
          BASE: ${{ github.event.pull_request.base.sha }}
        run: .venv/bin/dvc metrics diff --md "$BASE" HEAD >> "$GITHUB_STEP_SUMMARY"
