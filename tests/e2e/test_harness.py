"""The harness itself: a checker or a fault that did nothing would make every other test worthless."""

import contextlib
import itertools
import os
import secrets
import signal
import socket
import sys

import psycopg
import pytest

from support import (REPO, TO_CLIENT, Message, NatsClient, NatsError, StreamMismatch, check_stream,
                     nats_frames, wait_until)
from support.nats_server import tls_config
from support.postgres import CLIENT_CERT
from support.system import port_is_open

pytestmark = pytest.mark.no_c

EXPECTED = {"a1": ("order", "a", 1), "a2": ("order", "a", 2), "b1": ("order", "b", 1)}


def stream_of(*names):
    return [Message("s", "", f"NATS/1.0\r\nce-id: {name[:2]}\r\nce-aggregatetype: order\r\nce-subject: {name[0]}\r\n"
                    f"ce-aggregateseq: {name[1:]}\r\n\r\n".encode(), b"") for name in names]


@pytest.mark.parametrize("names, problem", [
    ("a1 b1", "lost"), ("a2 a1 b1", "reordered"), ("a1 a2 b1 a2", "duplicated"), ("a1 a2 b1 c1", "unexpected"),
    ("a1 a20 b1", "mislabelled")])
def test_checker_names_each_broken_promise(names, problem):
    check_stream(stream_of("a1", "b1", "a2"), EXPECTED)
    with pytest.raises(StreamMismatch) as caught:
        check_stream(stream_of(*names.split()), EXPECTED)
    assert list(caught.value.problems) == [problem]


@pytest.mark.parametrize("script, complaint", [("kill -SEGV $$", "signal 11"),
                                               ("echo '==1==ERROR: LeakSanitizer: leaks' >&2", "sanitizer report")])
def test_a_crash_fails_the_test_whatever_exit_code_it_allows(lab, script, complaint):
    with pytest.raises(AssertionError, match=complaint):
        lab.outboxd(binary="/bin/sh").run("-c", script, code=None)


def test_client_reads_a_stream_with_holes_and_large_messages(lab):
    nats = lab.nats()
    js = nats.client()
    js.create_stream()
    for number in range(1, 41):
        js.js_publish("outbox.x", b"x" * 900_000, {"n": str(number)})
    copy = nats.copy_store()
    js.delete_message("OUTBOX", 7)
    js.delete_message("OUTBOX", 40)
    assert [(m.seq, m.headers["n"], len(m.data)) for m in js.read_stream()] == [
        (n, str(n), 900_000) for n in range(1, 40) if n != 7]
    nats.put_back(copy)
    assert js.count() == 40


def test_proxy_faults(lab):
    nats = lab.nats()
    direct = nats.client()
    direct.create_stream()
    proxy = lab.proxy(nats.port, framing=nats_frames)
    client = lab.own(NatsClient(proxy.port))

    proxy.hook = lambda direction, frame: None if frame.startswith(b"MSG") else frame
    with pytest.raises(NatsError):
        client.request("outbox.x", timeout=0.2)
    wait_until(lambda: direct.count() == 1, "the unacknowledged message")
    proxy.hook = None

    for fault in (proxy.hold, proxy.swallow, lambda _: proxy.refuse()):
        fault(TO_CLIENT)
        with pytest.raises(NatsError):
            NatsClient(proxy.port, timeout=0.2).connect()
        proxy.resume()
        assert client.count() == 1


@pytest.mark.extra
def test_cluster_survives_its_leader(lab):
    certs = lab.certs()
    nats = lab.nats(nodes=3, version="2.10", config=tls_config(certs) + "authorization { user: u, password: p }",
                    login={"user": "u", "password": "p", "tls": certs.client_context()})
    js = nats.client(timeout=5)
    js.create_stream(num_replicas=3)
    js.js_publish("outbox.x", b"kept")
    assert [m.data for m in js.read_stream()] == [b"kept"]
    nats.reload()
    old = nats.leader()
    old.kill()
    wait_until(lambda: nats.leader() is not old, "another leader")


@pytest.mark.extra
def test_client_reads_all_of_a_stream_while_a_replica_is_behind(lab):
    nats = lab.nats(nodes=3, version="2.10")
    js = nats.client(timeout=8)
    js.create_stream(num_replicas=3)
    js.js_publish("outbox.x")
    leader = nats.leader()
    follower = next(node for node in nats.nodes if node is not leader)
    follower.kill()
    for _ in range(300):
        wait_until(lambda: js.js_publish("outbox.x"), "a message to be stored", ignore=NatsError)
    follower.start()
    total = wait_until(js.count, "the stream to answer", ignore=NatsError)
    # Each consumer lands on the follower with a chance of one in three.
    for _ in range(12):
        assert [m.seq for m in js.read_stream()] == list(range(1, total + 1))


@pytest.mark.extra
@pytest.mark.parametrize("version", ["2.10", "newest"])
def test_nodes_find_no_way_around_a_cut(lab, version):
    nats = lab.nats(nodes=3, version=version, cuttable=True)
    alone, peer, third = nats.nodes
    alone.restart()  # its peers tell each other of it anew
    listeners = {node: lab.own(socket.create_connection(("127.0.0.1", node.port), 2)) for node in nats.nodes}
    for node, listener in listeners.items():
        listener.sendall(f'CONNECT {{"verbose": false}}\r\nSUB to.{node.name} 1\r\n'.encode())

    def reaches(source, target):
        """By a plain message, which needs only one direction."""
        word, heard = secrets.token_hex(8).encode(), b""
        nats.client([source]).publish(f"to.{target.name}", word)
        with contextlib.suppress(TimeoutError):
            while word not in heard and (more := listeners[target].recv(4096)):
                heard += more
                listeners[target].sendall(b"PONG\r\n")
        return word in heard

    def wait_whole():
        for source, target in itertools.permutations(nats.nodes, 2):
            wait_until(lambda: reaches(source, target), f"{source.name} to reach {target.name}")

    for cut, expected in [(lambda: nats.routes.isolate(alone), (False, False)),
                          (lambda: nats.routes.isolate(alone, inbound=False), (False, True)),
                          (lambda: nats.routes.isolate(alone, outbound=False), (True, False)),
                          (lambda: nats.routes.disconnect(alone), (False, False))]:
        wait_whole()
        cut()
        assert (reaches(alone, peer), reaches(third, alone)) == expected
        assert reaches(peer, third)
        nats.routes.heal()
    wait_whole()


@pytest.mark.slow
def test_postgres_copies_standbys_tls_and_pooler(lab):
    pg = lab.postgres()
    pg.sql("CREATE TABLE t AS SELECT 1 AS n")
    copy = pg.cold_copy()
    standby = lab.standby(pg)
    pg.sql("INSERT INTO t VALUES (2)")
    standby.wait_caught_up(pg)
    standby.promote()
    assert standby.sql("SELECT sum(n) FROM t") == [(3,)]
    pg.freeze()
    pg.put_back(copy)
    with psycopg.connect(lab.pgbouncer(pg).url("postgres")) as pooled:
        assert pooled.execute("SELECT sum(n) FROM t").fetchall() == [(1,)]

    certs = lab.certs()
    pg.enable_tls(certs, hba=CLIENT_CERT)
    with pytest.raises(psycopg.OperationalError):
        psycopg.connect(pg.url())
    identity = certs.issue("postgres")
    psycopg.connect(pg.url(sslmode="verify-full", sslrootcert=certs.ca, sslcert=identity.cert,
                           sslkey=identity.key)).close()


@pytest.mark.slow
def test_servers_die_with_a_killed_run(lab):
    script = ("import time, support; lab = support.Lab(); "
              "print(lab.postgres().port, lab.nats().port, 'up', flush=True); time.sleep(300)")
    run = lab.process([sys.executable, "-c", script], cwd=REPO / "tests",
                      env={**os.environ, "TMPDIR": str(lab.directory)})
    run.wait_for(lambda: run.log().endswith("up\n"), "the servers to start")
    run.stop(signal.SIGKILL)
    for port in run.log().split()[:2]:
        wait_until(lambda: not port_is_open(int(port)), f"the server on port {port} to end")
