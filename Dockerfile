# The first needs Rust, a C compiler, glibc's static libraries and CA roots. The second needs nothing.
ARG BUILD_IMAGE=rust:1.95-bookworm
ARG RUNTIME_IMAGE=scratch

FROM ${BUILD_IMAGE} AS build
WORKDIR /src
COPY . .
# The mounts keep downloaded and compiled dependencies from one build to the next.
RUN --mount=type=cache,id=admitwatch-crates,target=/crates \
    --mount=type=cache,id=admitwatch-target,target=/src/target,sharing=locked \
    CARGO_HOME=/crates cargo rustc --locked --release --bin admitwatch -- -C target-feature=+crt-static \
    && cp target/release/admitwatch /admitwatch

FROM ${RUNTIME_IMAGE}
LABEL org.opencontainers.image.title=admitwatch org.opencontainers.image.licenses=Apache-2.0
# For webhooks with an empty caBundle, which the API server verifies against its system's roots.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/ca-certificates.crt
COPY --from=build /admitwatch /usr/local/bin/admitwatch
USER 65532:65532
EXPOSE 8443
ENTRYPOINT ["/usr/local/bin/admitwatch"]
CMD ["serve"]
