name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  without-gpu:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      # The runner comes with Rust, pip and conda, and the script installs the rest.
      - run: echo "$CONDA/condabin" >>"$GITHUB_PATH"
      - run: .ci/run
