# Checks Cargo.lock against RustSec's advisories, which .ci/run cannot count on reaching.
name: Audit

on:
  pull_request:
    paths: [Cargo.lock]
  schedule:
    - cron: 17 5 * * 1
  workflow_call:

permissions:
  contents: read

jobs:
  audit:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v6
      - run: cargo install --locked cargo-audit
      - run: cargo audit
