name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        node: [20, 22, 24]
    # The script installs Debian's Chromium, and some tests make namespaces and mounts of their own.
    container:
      image: node:${{ matrix.node }}-bookworm
      options: --privileged --init
    steps:
      - uses: actions/checkout@v5
      - run: git config --global --add safe.directory '*'
      - run: bash .ci/run
