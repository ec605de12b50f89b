"""The image and the chart on a real kubelet, under Pod Security `restricted`. Run by `make test-cluster`."""

import json
import os
import tarfile
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest

from kube import CHART, HELMS, SIDECAR_MANIFEST, documents
from node import Cluster, is_ready
from rendered import REQUIRED
from support import stays_true, wait_until
from support.nats_server import tls_config
from support.outboxd import find_binary
from upgrade import OWNER
from upgrade.site import Site

IMAGES = Path(os.environ.get("TEST_CLUSTER_IMAGES", "build/images"))
PUBLISHERS = "app.kubernetes.io/component=publisher"
WAIT = ["--wait", "--timeout=180s"]

pytestmark = pytest.mark.deadline(600)


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster"), sorted(IMAGES.glob("*.tar"))) as started:
        yield started


@pytest.fixture
def cluster(node, lab):
    """Asks for `lab`, so that the pods go before their servers do."""
    yield node
    print(node.report())
    for release in node.helm("helm4", "list", "--short").stdout.split():
        node.helm("helm4", "uninstall", release)
    node.kubectl("delete", "jobs,pods,secrets", "--all")


def servers(lab, hba="host all all samenet trust", nats_config="", login=None):
    """The pods reach them as `postgres` and `nats`. All addresses are the sandbox's own."""
    nats = lab.nats(config=nats_config, login=login)
    nats.configure(f'{nats_config}\nlisten: "0.0.0.0:{nats.port}"')
    nats.restart()
    postgres = lab.postgres(settings={"listen_addresses": "0.0.0.0"}, hba=f"host all all 127.0.0.1/32 trust\n{hba}")
    return {"pg": postgres, "nats": nats}


def outbox(lab, migrate=False, **options):
    return lab.env(**servers(lab, **options), migrate=migrate)


def required_values(cluster, env):
    cluster.secret("outbox-database", {"url": env.url(host="postgres")})
    return {**REQUIRED, "nats": {"url": f"nats://nats:{env.nats.port}"}}


@contextmanager
def load(env):
    """Four writers on 50 aggregates, who roll back every tenth transaction. Gives the ids that they committed."""
    committed, errors, done = [], [], threading.Event()

    def write(connection):
        try:
            for turn in range(10 ** 6):
                if done.wait(0.01):
                    return
                event_id = env.emit("order", turn % 50, conn=connection)
                if turn % 10 == 9:
                    connection.rollback()
                else:
                    connection.commit()
                    committed.append(event_id)
        except Exception as error:
            errors.append(error)

    writers = [threading.Thread(target=write, args=[env.connect()]) for _ in range(4)]
    for writer in writers:
        writer.start()
    try:
        yield committed
    finally:
        done.set()
        for writer in writers:
            writer.join()
    assert not errors


def job_outcome(cluster, name):
    def outcome():
        conditions = cluster.get("job", name)["status"].get("conditions", [])
        return next((each["type"] for each in conditions if each["type"] in ("Complete", "Failed")), None)
    return wait_until(outcome, f"job {name} to end", 180, 0.5)


def run_cron_job(cluster, name, attempt):
    cluster.kubectl("create", "job", f"--from=cronjob/{name}", f"{name}-{attempt}")
    return job_outcome(cluster, f"{name}-{attempt}")


def restarts(pod):
    status = pod["status"]
    return sum(each["restartCount"] for each in status["containerStatuses"] + status.get("initContainerStatuses", []))


def test_image_is_small_unprivileged_and_has_no_shell():
    config = json.loads((IMAGES / "outboxd.json").read_text())["Docker"]["config"]
    assert config["User"] == "65532:65532"
    assert config["Healthcheck"]["Test"] == ["CMD", "/usr/bin/outboxd", "health"]
    assert config["Labels"]["org.opencontainers.image.version"] == os.environ["VERSION"]
    with tarfile.open(IMAGES / "outboxd.tar") as archive:
        layers = json.load(archive.extractfile("manifest.json"))[0]["Layers"]
        size = sum(archive.getmember(layer).size for layer in layers)
        files = [each for layer in layers for each in tarfile.open(fileobj=archive.extractfile(layer)) if each.isfile()]
    assert size <= 25_000_000
    assert [each.name for each in files if "bin/" in each.name] == ["usr/bin/outboxd"]
    assert "etc/ssl/certs/ca-certificates.crt" in [each.name for each in files]
    assert all(each.uid == 0 and not each.mode & 0o6022 for each in files)


@pytest.mark.parametrize("helm", HELMS)
def test_install_publish_upgrade_under_load_and_uninstall(lab, cluster, helm):
    env = outbox(lab)
    values = required_values(cluster, env)
    cluster.helm(helm, "install", "outboxd", CHART, *WAIT, values=values)
    first = env.emit("order", 42, "placed", '{"total": 19.90}')
    [message] = env.wait_messages(1)
    assert (message.event_id, message.subject, message.data) == (first, "outbox.order.placed", b'{"total": 19.90}')
    cluster.helm(helm, "test", "outboxd")
    cluster.kubectl("exec", "deploy/outboxd", "--", "outboxd", "health")
    for pod in cluster.pods(PUBLISHERS):
        log = cluster.kubectl("logs", pod["metadata"]["name"]).stdout
        assert {json.loads(line)["level"] for line in log.splitlines()} == {"info"}, log

    old = {pod["metadata"]["name"] for pod in cluster.pods(PUBLISHERS)}
    assert len(old) == 2
    with load(env) as committed:
        env.wait_messages(200)
        cluster.helm(helm, "upgrade", "outboxd", CHART, *WAIT,
                     values={**values, "lease": "6s", "settings": {"retention": "14d"}})
        wait_until(lambda: not old & {pod["metadata"]["name"] for pod in cluster.pods(PUBLISHERS)}, "old pods to go")
        env.wait_messages(len(committed) + 200)
    env.wait_sent()
    assert {message.event_id for message in env.assert_delivered()} == {first, *committed}
    assert env.run("config", "retention").stdout.strip() == "14d"
    assert [restarts(pod) for pod in cluster.pods(PUBLISHERS)] == [0, 0]
    print(f"{len(committed)} events were committed across the upgrade")

    cluster.helm(helm, "uninstall", "outboxd", *WAIT)
    wait_until(lambda: not cluster.pods(PUBLISHERS), "the publishers to go")
    assert not cluster.get("deployments,services,pdb,jobs", "--selector=app.kubernetes.io/name=outboxd")["items"]
    assert env.states() == {"sent": len(committed) + 1}


@pytest.mark.deadline(900)
def test_the_released_chart_rolls_over_to_this_one_with_the_same_values(lab, cluster):
    site = Site(lab, **servers(lab))
    env = site.env
    cluster.secret("logins", {"relay": env.url("relay", host="postgres"), "owner": env.url(OWNER, host="postgres"),
                              "copy": site.copy.url(OWNER, host="postgres")})
    relay, owner, copy = ({"existingSecret": "logins", "urlKey": key} for key in ("relay", "owner", "copy"))
    values = {"image": REQUIRED["image"], "database": relay, "nats": {"url": f"nats://nats:{env.nats.port}"},
              "migration": {"database": owner}, "ui": True,
              "mirror": {"accounts": {"table": "account", "target": copy, "database": owner}}}
    released_chart = find_binary("TEST_OUTBOXD_RELEASED").parents[1] / "deploy/helm/outboxd"
    cluster.helm("helm4", "install", "outboxd", released_chart, *WAIT, "--set=image.tag=released", values=values)
    with site.traffic:
        site.wait_flowing()
        old = {pod["metadata"]["name"] for pod in cluster.pods(PUBLISHERS)}
        cluster.helm("helm4", "upgrade", "outboxd", CHART, *WAIT, values=values)
        site.take_new_program()
        site.migrate(site.reader)
        wait_until(lambda: not old & {pod["metadata"]["name"] for pod in cluster.pods(PUBLISHERS)}, "old pods to go")
        site.wait_flowing()
        site.assert_whole()
    cluster.helm("helm4", "test", "outboxd")


def test_tls_and_separate_credentials_come_from_secrets(lab, cluster):
    certs = lab.certs()
    server = certs.issue("server", "DNS:postgres,DNS:nats")
    env = outbox(lab, hba="hostssl all all 10.244.0.0/24 scram-sha-256 clientcert=verify-ca",
                 nats_config=tls_config(certs, server, verify=True) + 'authorization {user: relay, password: "n4ts"}',
                 login={"user": "relay", "password": "n4ts", "tls": certs.client_context(certs.issue())})
    env.pg.enable_tls(certs, server)
    owner, publisher = env.pg.create_role("owner", "own3r"), env.pg.create_role("publisher", "publ1sher")
    writer = env.pg.create_role("writer")
    env.sql(f"GRANT CREATE ON DATABASE {env.database} TO {owner}")
    client = certs.issue("client")
    cluster.secret("tls", {"ca.crt": certs.ca.read_text(), "tls.crt": client.cert.read_text(),
                           "tls.key": client.key.read_text()})
    cluster.secret("owner", {"uri": env.url(owner, password="own3r", host="postgres")})
    cluster.secret("publisher", {"port": str(env.pg.port), "username": publisher, "password": "publ1sher"})
    cluster.secret("nats", {"user": "relay", "password": "n4ts"})
    tls = {"existingSecret": "tls", "certKey": "tls.crt", "keyKey": "tls.key"}

    cluster.helm("helm4", "install", "outboxd", CHART, *WAIT, values={
        "image": REQUIRED["image"],
        "database": {"existingSecret": "publisher", "host": "postgres", "portKey": "port", "name": env.database,
                     "userKey": "username", "passwordKey": "password", "tls": {**tls, "mode": "verify-full"}},
        "nats": {"url": f"tls://nats:{env.nats.port}", "tls": tls,
                 "auth": {"existingSecret": "nats", "userKey": "user", "passwordKey": "password"}},
        "migration": {"database": {"existingSecret": "owner", "urlKey": "uri"}, "lanes": 4},
        "grants": {publisher: ["publisher"], writer: ["writer"]},
        "settings": {"stream": "SHOP", "max_event_bytes": 1000000, "create_stream": True,
                     "source": "/shop/$(OUTBOXD_LOG_LEVEL)"},
        "verify": {"enabled": True}})
    env.emit(conn=env.connect(writer, autocommit=True))
    [message] = env.wait_messages(1, "SHOP")
    assert message.header("ce-source") == "/shop/$(OUTBOXD_LOG_LEVEL)"
    assert env.one("SELECT nspowner::regrole::text FROM pg_namespace WHERE nspname = 'outbox'") == owner
    cluster.helm("helm4", "test", "outboxd")
    assert run_cron_job(cluster, "outboxd-verify", 1) == "Complete"


def test_failed_migration_stops_the_install(lab, cluster):
    env = outbox(lab)
    values = {**required_values(cluster, env), "grants": {"nobody_has_this_name": ["writer"]},
              "migration": {"backoffLimit": 0}}
    assert cluster.helm("helm3", "install", "outboxd", CHART, *WAIT, values=values, check=False).returncode
    assert "nobody_has_this_name" in cluster.kubectl("logs", "job/outboxd-migrate").stdout
    assert not cluster.pods(PUBLISHERS)


def test_outages_never_make_a_pod_with_the_sidecar_unready(lab, cluster):
    env = outbox(lab)
    cluster.helm("helm4", "install", "shop", cluster.example_chart(), *WAIT,
                 values={"outboxd": required_values(cluster, env)})
    env.wait_messages(2)
    assert not cluster.pods(PUBLISHERS)

    def healthy():
        pods = cluster.pods("outboxd/publisher=shop-outboxd")
        return len(pods) == 1 and is_ready(pods[0]) and restarts(pods[0]) == 0

    env.nats.stop()
    env.pg.stop()
    # Longer than the three failures in a row after which the kubelet acts on a probe.
    stays_true(healthy, "the pod is ready with both servers down", 35, 1)
    cluster.kubectl("rollout", "restart", "deploy/shop")
    cluster.kubectl("rollout", "status", "deploy/shop", "--timeout=90s")
    wait_until(healthy, "a pod that started with both servers down to be the only one", 120, 0.5)

    env.pg.start()
    env.nats.start()
    env.wait_messages(env.js.count() + 3)
    assert healthy()
    cluster.helm("helm4", "uninstall", "shop", *WAIT)
    wait_until(lambda: not cluster.pods("outboxd/publisher"), "the pod to go")
    assert list(env.states()) == ["sent"]
    env.assert_delivered()


def test_job_with_the_sidecar_ends_after_its_last_events_went_out(lab, cluster):
    env = outbox(lab, migrate=True)
    manifest = SIDECAR_MANIFEST.read_text().replace("nats://nats:4222", required_values(cluster, env)["nats"]["url"])
    name = documents(manifest)[0]["metadata"]["name"]

    def state(kind):
        pods = cluster.pods(f"job-name={name}")
        return next((each["state"] for pod in pods for each in pod["status"].get(kind, [])), {})

    # With the broker away until the application has ended, only the drain can have sent the events.
    env.nats.stop()
    cluster.apply(manifest)
    wait_until(lambda: "terminated" in state("containerStatuses"), "the application to end", 120, 0.2)
    stays_true(lambda: "running" in state("initContainerStatuses"), "the sidecar outlives the application", 3, 0.5)
    assert env.states() == {"pending": 1000}
    env.nats.start()
    assert job_outcome(cluster, name) == "Complete"
    assert state("initContainerStatuses")["terminated"]["exitCode"] == 0
    assert len(env.assert_delivered()) == 1000


def test_mirror_copies_a_table_and_the_checks_find_damage(lab, cluster):
    env = outbox(lab, migrate=True)
    copy = env.pg.create_database()
    for database in (env.database, copy):
        env.pg.sql("CREATE TABLE accounts (id int PRIMARY KEY, balance numeric)", database=database)
    env.sql("SELECT outbox.track('accounts')")
    env.sql("INSERT INTO accounts SELECT n, 100 FROM generate_series(1, 50) n")
    cluster.secret("copy", {"url": env.pg.url(copy, host="postgres")})
    entry = {"accounts": {"table": "public.accounts", "target": {"existingSecret": "copy"}}}
    cluster.helm("helm3", "install", "outboxd", CHART, *WAIT, values={
        **required_values(cluster, env), "mirror": entry, "reconcile": entry,
        "verify": {"enabled": True, "since": "1h"}})

    wait_until(lambda: env.pg.sql("SELECT sum(balance) FROM accounts", database=copy) == [(5000,)], "the copy", 120)
    assert run_cron_job(cluster, "outboxd-reconcile-accounts", 1) == "Complete"
    assert run_cron_job(cluster, "outboxd-verify", 1) == "Complete"

    env.pg.sql("UPDATE accounts SET balance = 0 WHERE id = 7", database=copy)
    env.js.delete_message("OUTBOX", 20)
    for name in ("outboxd-reconcile-accounts", "outboxd-verify"):
        assert run_cron_job(cluster, name, 2) == "Failed"
        [pod] = cluster.pods(f"job-name={name}-2")
        assert pod["status"]["containerStatuses"][0]["state"]["terminated"]["exitCode"] == 1
