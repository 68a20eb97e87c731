# tools/release/make-image builds the same image without a container engine.
FROM docker.io/library/rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo rustc --release --locked --package stanchion --bin stanchion -- \
    -C target-feature=+crt-static -C link-arg=-Wl,-z,pack-relative-relocs
RUN tools/release/make-image --tree target/release/stanchion /image

FROM scratch
COPY --from=build /image /
USER 65532:65532
ENV PATH=/usr/local/bin
ENTRYPOINT ["/usr/local/bin/stanchion"]
