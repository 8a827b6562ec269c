# The book's "Testing on a GPU" says how to set up the runners and GPU_MATRIX.
name: GPU matrix

# Add no pull-request event here: it would run a fork's code on your own machines.
on:
  push:
    branches: [main]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  bundle:
    if: vars.GPU_MATRIX != ''
    runs-on: ubuntu-24.04
    # Debian 12 has the GCC 12 that OpenACC needs, and what it builds runs on glibc 2.34.
    container: rust:1-bookworm
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: apt-get update -qq && apt-get install -qq gcc-offload-nvptx
      - run: make gpu-bundle
      - uses: actions/upload-artifact@v4
        with:
          name: gpu-bundle
          path: target/gpu-bundle.tar.xz

  test:
    needs: bundle
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(vars.GPU_MATRIX) }}
    runs-on: [self-hosted, linux, x64, "${{ matrix.gpu }}"]
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v5
        with:
          name: gpu-bundle
          path: target
      - run: tar -xf target/gpu-bundle.tar.xz -C target
      - run: scripts/with-cuptis.sh "$CUPTI" target/gpu-bundle/run.sh --junit target/junit.xml --matrix
        env:
          CUPTI: ${{ matrix.cupti }}
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: junit-${{ matrix.gpu }}-${{ matrix.cupti }}
          path: target/junit.xml

  table:
    needs: [bundle, test]
    if: ${{ !cancelled() && needs.bundle.result == 'success' }}
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/download-artifact@v5
      - run: tar -xf gpu-bundle/gpu-bundle.tar.xz
      - run: gpu-bundle/run.sh --table junit-*/junit.xml >>"$GITHUB_STEP_SUMMARY"
