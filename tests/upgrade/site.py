"""A site that runs the last release, and the checks of its upgrade. The tests by hand and with Helm share them."""

from typing import Any

from support import Lab, wait_until
from support.env import Env
from support.outboxd import find_binary

from . import OWNER, answers, empty_site
from .past import live_a_little
from .traffic import Traffic

SETTLED = ("SELECT event_id, aggregate_seq, state, payload, headers, created_at FROM outbox.events"
           " WHERE aggregate_type IN ('order', 'file', 'invoice') AND state <> 'pending'")
KEPT = ["SELECT event_id FROM outbox.parked", "SELECT * FROM outbox.routes",
        "SELECT name, value FROM outbox.config() WHERE name IN ('source', 'retention') ORDER BY name",
        "SELECT hold ->> 'name' AS name FROM jsonb_array_elements(outbox.status()::jsonb #> '{retention,holds}') hold"
        " WHERE hold ->> 'name' = 'audit'"]
ACCOUNTS = "SELECT id, balance FROM account ORDER BY id"


class Site:
    """`env`, `copy` and `reader` run the released program until take_new_program()."""

    def __init__(self, lab: Lab, **servers: Any) -> None:
        self.env, self.copy = empty_site(lab, **servers)
        self.reader = lab.env(pg=self.env.pg, nats=self.env.nats, migrate=False, database="reader", owner=OWNER)
        self.env.outboxd.binary = self.reader.outboxd.binary = find_binary("TEST_OUTBOXD_RELEASED", "build/released")
        live_a_little(self.env, self.copy)
        self.reader.run("migrate", "--grant=reader=consumer")
        self._settled = answers(self.env, SETTLED)
        self._kept = [answers(self.env, query) for query in KEPT]
        assert all(self._kept), "a question with no answer checks nothing"
        self.traffic = Traffic(self.env, self.reader)

    def take_new_program(self) -> None:
        self.env.outboxd.binary = self.reader.outboxd.binary = find_binary()

    def migrate(self, env: Env) -> None:
        """It gives up rather than hold up a writer, and the manual says to run it again."""
        done = wait_until(lambda: (result := env.run("migrate", "--json", code=None)).code != 3 and result, "migrate")
        assert done.code == 0 and 0 < done.json()["from"] < done.json()["version"], done

    def wait_flowing(self) -> None:
        """Until the consumer and the copy both have changes that are made from now on."""
        self.traffic.wait_turns()
        newest = self.env.one("SELECT max(id) FROM account")
        self.traffic.wait(lambda: self.copy.one("SELECT max(id) FROM account") > newest, "the copy to follow")
        self.traffic.wait(lambda: self.reader.sql("SELECT FROM applied WHERE type = 'public.account' AND id = %s",
                                                  [str(newest)]), "the consumer to follow")

    def assert_whole(self) -> None:
        """With the new publishers and mirror running."""
        env = self.env
        self.traffic.stop_writing()
        assert [answers(env, query) for query in KEPT] == self._kept
        now = answers(env, SETTLED)
        assert [row for row in self._settled if row not in now] == []

        env.js.update_stream(max_msg_size=-1)
        env.run("retry", "--all", database_url=env.url("night"))
        env.wait_sent(180)
        messages = env.assert_delivered(once=False)
        assert len(messages) == len(env.expected()) + 1, "only the replayed event is there twice"
        assert {message.headers["ce-epoch"] for message in messages} == {"1"}
        assert not any(b"hidden" in message.data for message in messages), "an excluded column was published"
        self.traffic.assert_all_applied_once_in_order()

        self.traffic.wait(lambda: self.copy.sql(ACCOUNTS) == env.sql(ACCOUNTS), "the copy to equal the table")
        env.run("reconcile", "account", "--target-url", self.copy.database_url)
        findings = env.run("verify", "--json", code=1).json()["findings"]
        assert [finding["kind"] for finding in findings] == ["unerased"], "the redacted event's copy is in the stream"
        env.run("verify", "--repair", code=None)
        env.run("verify")
        env.run("doctor")
        print(f"{len(messages) - 1} events came through, of {self.traffic.turns} transactions")
