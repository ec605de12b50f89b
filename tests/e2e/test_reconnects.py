"""Connections that come and go: secrets that change, and nothing that piles up."""

import shutil

import pytest

from support import wait_until
from support.faults import steady_load, wait_connection, wait_metric, wait_progress, wait_shares
from support.nats_server import tls_config
from support.postgres import PASSWORD


def test_rotated_passwords_are_read_again_and_never_logged(lab):
    def users(password):
        return f"authorization {{ users: [{{user: admin, password: admin}}, {{user: app, password: {password}}}] }}"

    env = lab.env(pg=lab.postgres(), nats=lab.nats(config=users("nats-old-secret"),
                                                   login={"user": "admin", "password": "admin"}))
    role = env.role("publisher", "pg-old-secret")
    env.pg.reload(hba=PASSWORD)
    url_file, password_file = env.directory / "database-url", env.directory / "nats-password"

    def write_files(age):
        url_file.write_text(env.url(role, password=f"pg-{age}-secret") + "\n")
        password_file.write_text(f"nats-{age}-secret\n")

    write_files("old")
    publisher = env.start("--database-url-file", url_file, "--nats-user", "app", "--nats-password-file", password_file,
                          "--log-level", "debug", env={"OUTBOXD_DATABASE_URL": None}, listen=True)
    env.wait_state(env.emit())

    env.sql(f"ALTER ROLE {role} PASSWORD 'pg-new-secret'")
    env.sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = %s", [role])
    env.nats.reload(users("nats-new-secret"))
    env.emit_many(100, aggregates=10)
    publisher.wait_log("password authentication failed")
    publisher.wait_log("(?i)authorization violation")
    for kind in "database", "nats":
        wait_metric(publisher, "outboxd_errors_total", 4, kind=kind)
    assert env.states() == {"sent": 1, "pending": 100}

    write_files("new")
    env.wait_sent()
    env.assert_delivered()
    assert "-secret" not in publisher.log() + publisher.get("/metrics").text + publisher.get("/readyz").text


def test_rotated_certificates_are_read_again(lab):
    old, new = lab.certs(), lab.certs()
    env = lab.env(nats=lab.nats(config=tls_config(old, verify=True)))
    files = {name: env.directory / name for name in ("ca", "cert", "key")}

    def install(certs):
        for name, source in {"ca": certs.ca, **certs.issue("outboxd")._asdict()}.items():
            shutil.copy(source, files[name])

    install(old)
    publisher = env.start(env={f"OUTBOXD_NATS_TLS_{name.upper()}": path for name, path in files.items()})
    env.wait_state(env.emit())
    env.nats.configure(tls_config(new, verify=True))
    env.nats.restart()
    event = env.emit()
    publisher.wait_log("certificate")
    install(new)
    env.wait_state(event)


@pytest.mark.threads
@pytest.mark.slow
def test_connections_cut_under_load_lose_and_double_nothing(lab, env):
    nats, database = lab.proxy(env.nats.port), lab.proxy(env.pg.port)
    for _ in range(2):
        env.start(nats_url=f"nats://127.0.0.1:{nats.port}", database_url=env.url(port=database.port))
    with steady_load(env, batch=200, aggregates=100):
        for turn in range(12):
            wait_progress(env)
            for proxy in [[nats], [database], [nats, database]][turn % 3]:
                proxy.cut()
    env.wait_sent()
    env.assert_delivered()


@pytest.mark.threads
@pytest.mark.slow
def test_stop_at_any_moment_of_a_reconnect_is_clean(lab, env):
    nats, database = lab.proxy(env.nats.port), lab.proxy(env.pg.port)
    with steady_load(env, batch=200, aggregates=100):
        for turn in range(6):
            publisher = env.start("--lease", "1s", nats_url=f"nats://127.0.0.1:{nats.port}",
                                  database_url=env.url(port=database.port))
            wait_progress(env)
            proxy = [nats, database][turn % 2]
            accepted = proxy.accepted
            proxy.cut()
            if turn >= 2:
                wait_until(lambda: proxy.accepted > accepted, "a new connection", interval=0.001)
            assert publisher.stop() == 0
    env.drain()
    env.assert_delivered()


@pytest.mark.threads
def test_reader_is_closed_while_deliveries_pour_in(env):
    """As when a read-back is called off."""
    env.emit_many(3000, aggregates=100)
    env.drain()
    for _ in range(15):
        assert len(env.run("tail", "--all", "--limit", "1").json_lines()) == 1


def assert_flat(publisher, at_rest, churn):
    """`churn(n)` causes n failures. The first 30 warm the allocator and the libraries up."""
    churn(30)
    descriptors, memory = at_rest(), publisher.rss_kib()
    churn(200)
    wait_until(lambda: at_rest() <= descriptors, "the descriptors to be closed", 10)
    assert publisher.rss_kib() - memory < 1500


@pytest.mark.slow
def test_200_disconnects_leak_nothing(lab, env):
    nats, database = lab.proxy(env.nats.port), lab.proxy(env.pg.port)
    publisher = env.start(nats_url=f"nats://127.0.0.1:{nats.port}", database_url=env.url(port=database.port),
                          listen=True)
    wait_shares(env, [16])

    def churn(count):
        for _ in range(count // 2):
            nats.cut()
            database.cut()
            env.wait_state(env.emit())

    assert_flat(publisher, publisher.descriptors, churn)
    env.assert_delivered()


@pytest.mark.slow
def test_200_failed_tls_handshakes_leak_nothing(lab):
    """Each attempt tries every address, so long lists make many handshakes despite the backoff."""
    certs = lab.certs()
    env = lab.env(pg=lab.postgres(), nats=lab.nats(config=tls_config(certs)))
    env.pg.enable_tls(certs)
    nats, database, wrong = lab.proxy(env.nats.port), lab.proxy(env.pg.port), lab.certs().ca
    publisher = env.start("--nats-tls-ca", wrong, nats_url=",".join([f"tls://localhost:{nats.port}"] * 16),
                          database_url=env.url(port=database.port, sslmode="verify-ca", sslrootcert=wrong), listen=True)

    def churn(count):
        for goal in range(nats.accepted + 1, nats.accepted + count + 1):
            wait_until(lambda: nats.accepted >= goal, "another handshake")

    def fewest_descriptors():
        wait_until(lambda: not nats.connections and not database.connections, "a pause")
        return publisher.descriptors()

    assert_flat(publisher, fewest_descriptors, churn)
    assert database.accepted >= 5
    wait_connection(publisher, "nats", up=False)
