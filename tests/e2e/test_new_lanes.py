"""A lane with an old checkpoint delays only itself."""

import pytest

from support import storage, wait_until
from support.faults import SECOND, Wire, outlast_duplicate_window, wait_shares


@pytest.mark.parametrize("served_first", [True, False], ids=["gained later", "gained together"])
@pytest.mark.slow
def test_read_back_of_one_lane_does_not_pause_the_others(lab, served_first):
    env = lab.env(lanes=2)
    env.js.create_stream(duplicate_window=SECOND)
    env.emit_many(12_000, aggregates=100)
    env.drain()
    lane_of = dict(env.sql("SELECT aggregate_id, outbox._lane_of(ref) FROM outbox.counter"))
    served, old = (next(name for name in lane_of if lane_of[name] == lane) for lane in (0, 1))
    # Lane 1 is left as by a publisher that died: stored events without receipts, and an old checkpoint.
    storage.unmark(env, "outbox._lane_of(e.ref) = 1")
    env.sql("UPDATE outbox.checkpoint SET stream_seq = CASE lane WHEN 0 THEN 12000 ELSE 0 END")
    # Each batch that the read-back records takes a while, until `slow` is emptied.
    env.sql("CREATE TABLE slow AS SELECT;"
            "CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql"
            " AS 'BEGIN PERFORM pg_sleep(0.3) FROM public.slow; RETURN NULL; END';"
            "CREATE TRIGGER slow AFTER UPDATE ON outbox.checkpoint FOR EACH ROW WHEN (NEW.lane = 1)"
            " EXECUTE FUNCTION slow()")
    outlast_duplicate_window(env)
    late = env.emit("order", old)
    wire = Wire(lab, env.nats.port)
    if served_first:
        env.sql("UPDATE outbox.lane SET holder = gen_random_uuid() WHERE lane = 1")
    env.start("--ack-timeout", "200ms", nats_url=wire.url)
    if served_first:
        env.wait_state(env.emit("order", served))
        env.sql("UPDATE outbox.lane SET holder = NULL WHERE lane = 1")
    wait_shares(env, [2])
    checkpoint = "SELECT stream_seq FROM outbox.checkpoint WHERE lane = 1"
    wait_until(lambda: env.one(checkpoint) > 0, "the read-back to begin")

    # The first copy is lost, so this also needs a check for unanswered sends.
    wire.passes = lambda message: wire.copies(message.event_id) > 1
    env.wait_state(env.emit("order", served))
    assert env.one(checkpoint) < 12_000 and env.state(late) == "pending", "it waited for the read-back"

    wire.resume()
    env.sql("DELETE FROM slow")
    env.wait_sent()
    env.assert_delivered()
