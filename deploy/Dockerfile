# From the repository's root: docker build -f deploy/Dockerfile -t REGISTRY/mortise:0.1.0 .
FROM rust:1.95-trixie AS build
WORKDIR /src
COPY . .
# Link-time optimisation makes plans up to a fifth faster, and the build some minutes longer.
RUN CARGO_PROFILE_RELEASE_LTO=thin cargo build --locked --release --package mortise-host --bin mortise

# It has glibc and the certificate authorities that registries need, and no shell.
FROM gcr.io/distroless/cc-debian13:nonroot
COPY --from=build /src/target/release/mortise /usr/local/bin/mortise
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/mortise"]
