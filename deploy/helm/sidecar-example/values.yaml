# The application is psql in a loop.
image: docker.io/library/postgres:17

outboxd:
  image:
    repository: registry.example/outboxd
  # The sidecars publish. The dependency still migrates the schema before each install and upgrade.
  deployment:
    enabled: false
  database:
    existingSecret: outbox-database
  nats:
    url: nats://nats:4222
