# PostgreSQL, NATS and outboxd on one machine, for trying things out. Every port is on the loopback address only.
#
#   docker compose -f deploy/compose.yaml up --build --wait
#   docker compose -f deploy/compose.yaml exec postgres psql -U app -c "SELECT outbox.emit('order', 42, 'placed', '{}')"
#   docker compose -f deploy/compose.yaml exec outboxd outboxd tail
#
# The page is at http://127.0.0.1:9477/.
name: outboxd

services:
  postgres:
    image: docker.io/library/postgres:17
    environment:
      POSTGRES_USER: app
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-app}
    ports: ["127.0.0.1:${POSTGRES_PORT:-5432}:5432"]
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP, because the server that initialises the data listens on its socket only.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=app]
      interval: 2s
      retries: 30

  nats:
    image: docker.io/library/nats:2.10-alpine
    command: [nats-server, --jetstream, --store_dir=/data, --http_port=8222]
    ports: ["127.0.0.1:${NATS_PORT:-4222}:4222"]
    volumes: ["nats:/data"]
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8222/healthz"]
      interval: 2s
      retries: 30

  outboxd:
    image: outboxd:0.2.0
    pull_policy: build # the name is not ours on Docker Hub
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    command: [run, --migrate, --ui]
    environment:
      OUTBOXD_DATABASE_URL: postgresql://app@postgres/app
      PGPASSWORD: ${POSTGRES_PASSWORD:-app}
      OUTBOXD_NATS_URL: nats://nats:4222
    ports: ["127.0.0.1:${UI_PORT:-9477}:9477"]
    depends_on:
      postgres: {condition: service_healthy}
      nats: {condition: service_healthy}
    healthcheck:
      # Stricter than the image's own, so that `up --wait` returns when events can flow.
      test: [CMD, outboxd, health, --ready]
      interval: 2s
      retries: 30
    restart: unless-stopped
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

volumes:
  postgres:
  nats:
