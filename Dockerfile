FROM rust:1.95-bookworm AS build
RUN apt-get update && apt-get install -y --no-install-recommends libclang-dev libssl-dev && rm -rf /var/lib/apt/lists/*
WORKDIR /source
COPY . .
# The caches keep RocksDB, which is most of the first build.
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/source/target \
    cargo build --release --locked && strip -o /usr/local/bin/lqrouter target/release/lqrouter

FROM debian:bookworm-slim
# Text is ordered by the locale that its column has in PostgreSQL.
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates curl libssl3 locales-all && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --no-create-home lqrouter \
    && install -d -o lqrouter -g lqrouter -m 0700 /var/lib/lqrouter
COPY --from=build /usr/local/bin/lqrouter /usr/local/bin/lqrouter
# A config.toml that is mounted here is read by the daemon, and by commands under `docker exec`.
WORKDIR /etc/lqrouter
ENV LQROUTER_SERVER__LISTEN=0.0.0.0:8000 \
    LQROUTER_STORAGE__PATH=/var/lib/lqrouter
USER 10001:10001
VOLUME /var/lib/lqrouter
EXPOSE 8000
HEALTHCHECK --interval=10s --start-period=5m CMD ["curl", "--fail", "--silent", "http://127.0.0.1:8000/ready"]
ENTRYPOINT ["lqrouter"]
CMD ["serve"]
