"""Fixtures that only these tests use."""

from support.source import logical_postgres, source  # noqa: F401
