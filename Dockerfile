# Alpine's toolchain links statically, so the image needs nothing but the binary.
FROM rust:1.95-alpine AS build
RUN apk add --no-cache musl-dev
WORKDIR /source
COPY . .
RUN cargo build --release --locked --package sluice-operator

# `--build-context binary=DIR` replaces this stage with a static `sluice` that is already built.
FROM scratch AS binary
COPY --from=build /source/target/release/sluice /sluice

FROM scratch
COPY --from=binary /sluice /sluice
USER 65532:65532
ENTRYPOINT ["/sluice"]
CMD ["run"]
