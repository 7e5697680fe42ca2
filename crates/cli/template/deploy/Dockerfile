{local_library}# Fill in BUCKET, and run `cargo test`, which writes Cargo.lock. Then:
#
#   docker build --tag {dns_name} .
#   docker run --memory 2g --stop-timeout 120 --publish 127.0.0.1:8081:8081 --env-file /etc/{name}/s3.env \
#       --volume /etc/{name}/tokens:/run/tokens:ro {dns_name}
#
# s3.env sets AWS_REGION, AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY. The folder of tokens has
# the files `control` and `read`, and user 10001 must be able to read them.
# Docker's `--restart` cannot tell exit code 1 from 2. The supervisors in deploy/ can.

FROM rust:{rust_version}-trixie AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked

FROM debian:trixie-slim
# Debian removes old versions, so pinned ones would break the build.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates curl \
    && rm -rf /var/lib/apt/lists/* \
    && install --directory --owner=10001 --group=10001 /spill
COPY --from=build /src/target/release/{name} /usr/local/bin/{name}
USER 10001:10001

# TMPDIR takes the state that does not fit the memory budget, which is half of the memory limit.
ENV TMPDIR=/spill
VOLUME /spill
# These are paths. The tokens themselves stay out of the image.
# hadolint ignore=DL3064
ENV CHAINRING_TOKEN_FILE=/run/tokens/control \
    CHAINRING_READ_TOKEN_FILE=/run/tokens/read
EXPOSE 8081
HEALTHCHECK CMD ["curl", "--fail", "--silent", "--noproxy", "*", "http://127.0.0.1:8081/healthz"]
ENTRYPOINT ["/usr/local/bin/{name}", "--ui=0.0.0.0:8081", "-Dchainring.log.format=json", "-Dexecution.checkpointing.interval=10s"]
CMD ["--checkpoint-dir=s3://BUCKET/{name}/checkpoints", \
    "-Dexecution.checkpointing.savepoint-dir=s3://BUCKET/{name}/savepoints"]
