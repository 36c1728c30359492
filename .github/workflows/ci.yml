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
    timeout-minutes: 75
    strategy:
      fail-fast: false
      matrix:
        # Every lane runs on the oldest Node, and what can differ by version on the others.
        include:
          - { node: 20, lanes: "" }
          - { node: 22, lanes: this-node package }
          - { node: 24, lanes: this-node package }
    # The script installs Debian's Chromium, and some tests make namespaces and mounts of their own.
    container:
      image: node:${{ matrix.node }}-bookworm
      options: --privileged --init
    steps:
      - uses: actions/checkout@v5
      - run: git config --global --add safe.directory '*'
      - run: bash .ci/run ${{ matrix.lanes }}

  # .ci/run needs Debian and bash 4, so this job names the tests that need neither a namespace nor a system package.
  macos:
    runs-on: macos-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v5
        with: { node-version: 22 }
      - run: npm ci --no-audit --no-fund
      - run: npm run test:quick
      - name: Play the decks that were recorded on Linux
        run: npx vitest run test/compat
      - run: npm run test:package
