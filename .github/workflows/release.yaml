# On a tag such as v0.1.0, publishes the binaries as a release, and the image and the chart to ghcr.io.
name: release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  audit:
    uses: ./.github/workflows/audit.yaml

  check:
    needs: audit
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v6
      - name: The tag is the version of the crate and of the chart
        run: |
          version=${GITHUB_REF_NAME#v}
          grep -Fx "version = \"$version\"" Cargo.toml
          grep -Fx "version: $version" deploy/chart/Chart.yaml
          grep -Fx "appVersion: $version" deploy/chart/Chart.yaml
      - run: rustup toolchain install 1.95 --profile minimal
      - run: cargo +1.95 test --locked --workspace

  binaries:
    needs: check
    strategy:
      matrix:
        include:
          - {runner: ubuntu-24.04, platform: linux-amd64}
          - {runner: ubuntu-24.04-arm, platform: linux-arm64}
          - {runner: macos-15, platform: darwin-arm64}
    runs-on: ${{ matrix.runner }}
    env:
      PLATFORM: ${{ matrix.platform }}
    steps:
      - uses: actions/checkout@v6
      - run: rustup toolchain install 1.95 --profile minimal
      - run: cargo +1.95 build --locked --release --package mortise-host --bins
        env: {CARGO_PROFILE_RELEASE_LTO: thin}
      - run: target/release/mortise plan --example
      - run: tar czf "mortise-$GITHUB_REF_NAME-$PLATFORM.tar.gz" LICENSE -C target/release mortise kubectl-mortise
      - uses: actions/upload-artifact@v6
        with:
          name: ${{ matrix.platform }}
          path: mortise-*.tar.gz

  images:
    needs: check
    strategy:
      matrix:
        include:
          - {runner: ubuntu-24.04, architecture: amd64}
          - {runner: ubuntu-24.04-arm, architecture: arm64}
    runs-on: ${{ matrix.runner }}
    permissions:
      contents: read
      packages: write
    env:
      ARCHITECTURE: ${{ matrix.architecture }}
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v6
      - run: |
          image=ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}-$ARCHITECTURE
          docker build --file deploy/Dockerfile --tag "$image" .
          docker run --rm "$image" plan --example
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          docker push "$image"

  publish:
    needs: [binaries, images]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v6
      - uses: actions/download-artifact@v7
        with:
          path: dist
          merge-multiple: true
      - name: Join the images, and publish a chart that names the result
        run: |
          repository=ghcr.io/${GITHUB_REPOSITORY,,} version=${GITHUB_REF_NAME#v}
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          docker buildx imagetools create --tag "$repository:$version" "$repository:$version-amd64" "$repository:$version-arm64"
          sed -i "s|repository: localhost/mortise|repository: $repository|" deploy/chart/values.yaml
          helm package deploy/chart --destination dist
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          helm push "dist/mortise-$version.tgz" "oci://ghcr.io/${GITHUB_REPOSITORY_OWNER,,}/charts"
      - name: Publish the release
        working-directory: dist
        run: |
          sha256sum mortise-* >checksums.txt
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes mortise-* checksums.txt
