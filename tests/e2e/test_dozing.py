"""An idle publisher is woken by NOTIFY, which must stay rare and harmless."""

from support import stays_true, wait_until

BELL = "SELECT last_value > (SELECT last_value FROM outbox.position) FROM outbox.bell"


def count_rings(env, emits):
    listener = env.connect(autocommit=True)
    heard = []
    listener.add_notify_handler(heard.append)
    listener.execute("LISTEN outboxd")
    for _ in range(emits):
        env.emit()
    env.sql("NOTIFY outboxd, 'end'")
    wait_until(lambda: listener.execute("SELECT 1") and heard and heard[-1].payload == "end", "the last notification")
    return len(heard) - 1


def test_only_the_first_emits_after_a_quiet_second_notify(lab):
    env = lab.env(pg=lab.postgres(settings={"max_prepared_transactions": 0}))
    assert count_rings(env, 3) == 0
    publisher = env.start()
    wait_until(lambda: env.one(BELL), "the publisher to doze")
    env.wait_state(env.emit())
    wait_until(lambda: env.one("SELECT b.last_value = p.last_value + 64 FROM outbox.bell b, outbox.position p"),
               "the publisher to doze again")
    publisher.stop()
    assert count_rings(env, 100) == 64


def test_a_dozing_publisher_sends_an_event_that_did_not_ring(lab):
    env = lab.env(pg=lab.postgres(settings={"max_prepared_transactions": 0}))
    env.start()
    wait_until(lambda: env.one(BELL), "the publisher to doze")
    env.sql("SELECT setval('outbox.bell', 0)")
    env.wait_state(env.emit())


def test_no_emit_notifies_where_transactions_can_be_prepared(env):
    env.sql("SELECT outbox._begin_idle_wait()")
    assert env.one(BELL)
    assert count_rings(env, 3) == 0


def test_a_publisher_behind_a_pooler_neither_listens_nor_dozes(lab):
    env = lab.env(pg=lab.postgres(settings={"max_prepared_transactions": 0, "log_statement": "all"}))
    env.start(database_url=env.url(port=lab.pgbouncer(env.pg).port))
    env.wait_state(env.emit())
    stays_true(lambda: not env.one(BELL), "the bell to stay unset", 2)
    assert "LISTEN outboxd" not in env.pg.log()
