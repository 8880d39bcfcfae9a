name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  all-stages:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    container:
      image: debian:12
      # The sanitizers need setarch -R, which the default profile refuses.
      options: --init --security-opt seccomp=unconfined
    steps:
      - name: Install git, so that the checkout has its history
        run: |
          apt-get update -qq
          apt-get install -y -qq --no-install-recommends ca-certificates git
          git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - uses: actions/checkout@v4
        with:
          # The stage "released" builds an earlier commit.
          fetch-depth: 0
          persist-credentials: false
      - run: .ci/run
