# PostgreSQL, and lqrouter following one of its tables. docs/deploy.md has the commands.
name: lqrouter

services:
  postgres:
    image: postgres:17
    # The second setting bounds the WAL that a stopped lqrouter holds back.
    command: [postgres, -c, wal_level=logical, -c, max_slot_wal_keep_size=4GB]
    environment:
      POSTGRES_DB: app
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
      FOLLOW_PASSWORD: ${FOLLOW_PASSWORD:?set it in .env}
    volumes:
      - postgres:/var/lib/postgresql/data
      - ./init.sql:/docker-entrypoint-initdb.d/init.sql:ro
    healthcheck:
      # Over TCP, which is closed until init.sql has run.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=postgres]
      interval: 2s
      retries: 30
    restart: unless-stopped

  lqrouter:
    build: ../..
    depends_on:
      postgres:
        condition: service_healthy
    environment:
      LQROUTER_FOLLOW__URL: postgres://lqrouter:${FOLLOW_PASSWORD}@postgres/app
      LQROUTER_AUTH__ROOT_PASSWORD: ${ROOT_PASSWORD:?set it in .env}
    volumes:
      - lqrouter:/var/lib/lqrouter
      - ./config.toml:/etc/lqrouter/config.toml:ro
      - ./migrations:/etc/lqrouter/migrations:ro
    ports:
      - 127.0.0.1:8000:8000
      - 127.0.0.1:8001:8001
    ulimits:
      nofile: 131072
    # Longer than server.drain_timeout.
    stop_grace_period: 20s
    restart: unless-stopped

volumes:
  postgres:
  lqrouter:
