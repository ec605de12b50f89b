"""The processes of a run: PostgreSQL with a synchronous standby, three JetStream nodes, three publishers behind
proxies, and a consumer."""

import contextlib
import sys
import time
from signal import SIGKILL
from typing import Any, Optional

import psycopg

from support import REPO, Lab, NatsError, Process, Publisher, wait_until
from support.faults import SECOND

STREAM = "OUTBOX"
CONSUMER = "fold"
# The consumer reads one aggregate type of four. With all, accept alone would take a quarter of the run's CPU time.
TYPES, FOLDED_TYPE = 4, "type0"
READER = "reader"  # the consumer's database
RETENTION_S = 10
PATIENCE_S = 30
# Only processes crash here, so no page is torn. Little WAL between checkpoints keeps a recovery short.
SETTINGS = {"shared_buffers": "512MB", "max_wal_size": "256MB", "wal_keep_size": "1GB", "full_page_writes": "off",
            "checkpoint_warning": 0, "autovacuum_naptime": "10s", "wal_retrieve_retry_interval": "200ms",
            "synchronous_standby_names": "walreceiver"}


class Seat:
    """One publisher, with its own proxy to each server, so that its connections alone can be cut."""

    def __init__(self, stage: "Stage", index: int) -> None:
        self._env = stage.env
        self.name = f"publisher {index + 1}"
        nodes = stage.nats.nodes[index:] + stage.nats.nodes[:index]
        self.to_nats = [stage.lab.proxy(node.port) for node in nodes]
        self.to_database = [stage.lab.proxy(server.port) for server in (stage.primary, stage.standby)]
        self.process = self._spawn()

    def restart(self) -> None:
        self.process = self._spawn()

    def _spawn(self) -> Publisher:
        hosts = ",".join(f"127.0.0.1:{proxy.port}" for proxy in self.to_database)
        return self._env.start("--lease", "1s", "--ack-timeout", "1s",
                               nats_url=",".join(f"nats://127.0.0.1:{proxy.port}" for proxy in self.to_nats),
                               database_url=f"postgresql://postgres@{hosts}/{self._env.database}")


class Stage:
    consumer: Process

    def __init__(self, lab: Lab, nats_version: Optional[str], duplicate_window_s: int) -> None:
        self.lab = lab
        self.duplicate_window_s = duplicate_window_s
        self.primary = lab.postgres(settings=SETTINGS)
        self.standby = lab.standby(self.primary, settings=SETTINGS)
        self.nats = lab.nats(nodes=3, version=nats_version, cuttable=True)
        self.routes = self.nats.routes
        self.env = lab.env(pg=self.primary, nats=self.nats)
        self.env.configure(retention=f"{RETENTION_S}s", hold_consumers="*")
        self.env.run("migrate", database_url=self.primary.url(self.primary.create_database(READER)))
        self.has_batches = nats_version == "newest"
        self.env.js.create_stream(STREAM, num_replicas=3, duplicate_window=duplicate_window_s * SECOND,
                                  **({"allow_atomic": True} if self.has_batches else {}))
        self.env.js.create_consumer(STREAM, CONSUMER, filter_subject=f"outbox.{FOLDED_TYPE}.>", ack_wait=5 * SECOND,
                                    max_ack_pending=10_000)
        self.stuck_replicas: list[dict[str, Any]] = []
        self.seats = [Seat(self, index) for index in range(3)]

    def connect(self, database: Optional[str] = None, **options: Any) -> psycopg.Connection:
        """To the primary, whichever server that is by now."""
        return wait_until(lambda: self.primary.connect(database or self.env.database,
                                                       target_session_attrs="read-write", **options),
                          "a primary", 300, ignore=psycopg.OperationalError)

    def promote_standby(self) -> None:
        self.standby.promote()
        self.primary, self.standby, self.env.pg = self.standby, self.primary, self.standby

    def start_consumer(self) -> None:
        url = f"postgresql://postgres@127.0.0.1:{self.primary.port},127.0.0.1:{self.standby.port}/{READER}"
        self.consumer = self.lab.process([sys.executable, "-m", "chaos.consumer", url,
                                          *(node.port for node in self.nats.nodes)], cwd=REPO / "tests")

    def consumer_is_well(self) -> bool:
        return self.consumer.popen.poll() in (None, -SIGKILL)

    def answers(self) -> dict[str, int]:
        """How often accept gave each answer, in transactions that the consumer committed."""
        return dict(self.primary.sql("SELECT answer, times FROM answers ORDER BY 1", database=READER))

    def all_consumed(self) -> bool:
        with contextlib.suppress(NatsError):
            info = self.env.js.consumer_info(STREAM, CONSUMER)
            return info["num_pending"] == info["num_ack_pending"] == 0
        return False

    def pruned_events(self) -> int:
        [(count,)] = self.primary.sql("SELECT (SELECT coalesce(sum(version), 0) FROM account)::bigint - count(*)"
                                      " FROM outbox.event", database=self.env.database)
        return count

    def describe(self) -> str:
        """What each side thinks of a run that is stuck."""
        parts = [self.env.run(name, code=None, database_url=self.env.url()).stdout for name in ("status", "doctor")]
        with contextlib.suppress(psycopg.OperationalError):
            parts += map(str, self.primary.sql("SELECT application_name, state, wait_event, query_start::text,"
                                               " left(query, 100) FROM pg_stat_activity WHERE datname IS NOT NULL"))
        with contextlib.suppress(NatsError):
            parts.append(str(self.env.js.stream_info(STREAM)))
            parts.append(str(self.env.js.consumer_info(STREAM, CONSUMER)))
        return "\n".join(parts)

    def backlog_exceeds(self, events: int) -> bool:
        """True also while the database is away."""
        try:
            return bool(self.primary.sql("SELECT 1 FROM outbox._queued OFFSET %s LIMIT 1", [events], self.env.database))
        except psycopg.OperationalError:
            return True

    def wait_replicas_current(self) -> None:
        """A cluster of three survives the loss of one node, so no fault may start while one is still behind.

        A replica that stays behind is restarted, as an operator would."""
        restart_at = time.monotonic() + PATIENCE_S

        def current() -> bool:
            nonlocal restart_at
            cluster = client.stream_info(STREAM)["cluster"]
            behind = [each["name"] for each in cluster.get("replicas", []) if not each["current"]]
            if cluster.get("leader") and len(behind) == 1 and time.monotonic() > restart_at:
                self.stuck_replicas.append(cluster)
                next(node for node in self.nats.nodes if node.name == behind[0]).restart()
                restart_at = time.monotonic() + PATIENCE_S
            return bool(cluster.get("leader")) and len(cluster.get("replicas", [])) == 2 and not behind

        with contextlib.closing(self.nats.client(timeout=1)) as client:
            wait_until(current, "all three replicas to be current", 300, 0.1, ignore=NatsError)
