apiVersion: v2
name: sidecar-example
description: An application with outboxd as its native sidecar
type: application
version: 0.2.0
dependencies:
  - name: outboxd
    version: 0.2.0
    repository: file://../outboxd
