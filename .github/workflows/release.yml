# Builds what a release consists of, and keeps it as the run's artifacts. Nothing is published.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  cuprof:
    strategy:
      matrix:
        arch: [x86_64, aarch64]
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    env:
      WHEEL_ARCH: ${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: echo "$CONDA/condabin" >>"$GITHUB_PATH"
      - run: make wheel ARCH="$WHEEL_ARCH"
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ matrix.arch }}
          path: target/wheels/*.whl
          if-no-files-found: error
      # An artifact would lose a bare file's permission to run.
      - name: Pack the wheel's executable
        run: |
          unzip -j target/wheels/*.whl '*/scripts/cuprof' -d target/plain
          cp LICENSE-* target/plain
          tar -czf "cuprof-$WHEEL_ARCH-linux.tar.gz" -C target/plain .
      - uses: actions/upload-artifact@v4
        with:
          name: binary-${{ matrix.arch }}
          path: cuprof-*-linux.tar.gz
          if-no-files-found: error

  crates:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: cargo xtask package
      - uses: actions/upload-artifact@v4
        with:
          name: crates
          path: target/package/*.crate
          if-no-files-found: error
