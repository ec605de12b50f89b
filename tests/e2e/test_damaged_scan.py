"""A scan whose result lacks something is an error, and is never read as zeros."""

import pytest


@pytest.mark.parametrize("missing", ["headers", "reach"])
def test_a_missing_column_or_member_is_named_and_nothing_is_sent(lab, missing):
    env = lab.env()
    env.js.create_stream()
    if missing == "headers":
        env.sql("ALTER TYPE outbox.delivery RENAME ATTRIBUTE headers TO other")
        env.sql(env.one("SELECT pg_get_functiondef('outbox._scan_lanes'::regproc)").replace("d.headers", "d.other"))
    else:
        env.sql(env.one("SELECT pg_get_functiondef('outbox._scan_lanes'::regproc)").replace("'reach'", "'other'"))
    env.emit("order", "1")
    env.spawn("run").wait_log(f"lacks {missing}")
    assert env.messages() == []
