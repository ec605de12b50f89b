apiVersion: v2
name: outboxd
description: A transactional outbox publisher from PostgreSQL to NATS JetStream
type: application
version: 0.2.0
appVersion: "0.2.0"
# Native sidecars are on by default from 1.29.
kubeVersion: ">=1.29.0-0"
keywords: [outbox, postgresql, nats, jetstream, events]
