"""Every way to reach NATS: TLS, each kind of login, domains, several hosts, and the least permissions."""

import json
import re
import subprocess

import pytest

from support import REPO, TO_SERVER, stays_true, wait_until
from support.faults import SECOND, Wire, journal, outlast_duplicate_window, steady_load, wait_connection, wait_metric
from support.faults import wait_progress, wait_settled
from support.hosted import leave_unmarked
from support.nats_server import tls_config
from support.nkeys import NKey, Operator

ADMIN = {"user": "admin", "password": "admin"}


def assert_publishes(env, /, *args, **options):
    env.emit_many(100, aggregates=50)
    result = env.drain(*args, **options)
    env.assert_delivered()
    return result


def assert_turned_away(env, cause, /, *args, **options):
    """Returns the log."""
    event = env.emit()
    publisher = env.start(*args, **options)
    publisher.wait_log(f"(?i)cannot connect to NATS.*({cause})")
    assert publisher.stop() == 0
    assert env.state(event) == "pending"
    return publisher.log()


def tls_env(lab, certs, names="DNS:localhost,IP:127.0.0.1", verify=False):
    return lab.env(nats=lab.nats(config=tls_config(certs, certs.issue(names=names), verify),
                                 login={"tls": certs.client_context(certs.issue("test"))}))


def write(env, name, text):
    """Replaces the file in one step, as Kubernetes does."""
    (env.directory / "new").write_text(text)
    return (env.directory / "new").replace(env.directory / name)


@pytest.mark.parametrize("host", ["localhost", "127.0.0.1"])
@pytest.mark.parametrize("scheme", ["tls", "nats"])
def test_tls_checks_the_authority_and_the_host_name(lab, scheme, host):
    """Behind nats:// it is the server that asks for TLS, and the system's authorities that are trusted."""
    certs = lab.certs()

    def trusting(env, authority):
        return {"nats_url": f"{scheme}://{host}:{env.nats.port}",
                "env": {"OUTBOXD_NATS_TLS_CA" if scheme == "tls" else "SSL_CERT_FILE": authority.ca}}

    impostor = tls_env(lab, certs, names="DNS:elsewhere.invalid,IP:127.0.0.9")
    assert_turned_away(impostor, "mismatch", **trusting(impostor, certs))
    env = tls_env(lab, certs)
    assert_turned_away(env, "certificate", **trusting(env, lab.certs()))
    assert_publishes(env, **trusting(env, certs))


@pytest.mark.threads
def test_tls_with_a_client_certificate(lab):
    certs = lab.certs()
    env = tls_env(lab, certs, verify=True)
    trust = ["--nats-tls-ca", certs.ca]
    stranger, own = lab.certs().issue("outboxd"), certs.issue("outboxd")
    assert_turned_away(env, "", *trust)
    assert_turned_away(env, "", *trust, "--nats-tls-cert", stranger.cert, "--nats-tls-key", stranger.key)
    assert_publishes(env, *trust, "--nats-tls-cert", own.cert, "--nats-tls-key", own.key)


def test_tls_url_never_falls_back_to_plain_text(lab, env):
    proxy = lab.proxy(env.nats.port)
    assert_turned_away(env, "secure|TLS", nats_url=f"tls://user:hunter2@127.0.0.1:{proxy.port}")
    assert proxy.accepted and proxy.received[TO_SERVER] == 0


@pytest.mark.threads
def test_stalled_tls_handshake_is_given_up(lab):
    certs = lab.certs()
    env = tls_env(lab, certs)
    proxy = lab.proxy(env.nats.port)
    proxy.swallow(TO_SERVER)
    publisher = env.start("--nats-tls-ca", certs.ca, nats_url=f"tls://localhost:{proxy.port}", listen=True)
    event = env.emit()
    wait_until(lambda: publisher.get("/healthz", timeout=2).status == 200 and proxy.accepted >= 2, "a second attempt")
    publisher.wait_log("TLS handshake did not end")
    proxy.resume()
    env.wait_state(event)


def test_user_and_password(lab):
    password = "p@ss:w/rd,1"
    env = lab.env(nats=lab.nats(config=f'authorization {{ user: app, password: "{password}" }}',
                                login={"user": "app", "password": password}))
    assert "hunter2" not in assert_turned_away(env, "authorization", "--nats-user", "app", "--nats-password", "hunter2")
    assert_publishes(env, "--nats-user", "app", env={"OUTBOXD_NATS_PASSWORD": password})
    assert_publishes(env, "--nats-user", "app", "--nats-password-file", write(env, "password", password + "\n"))
    log = assert_publishes(env, nats_url=f"nats://app:p%40ss%3Aw%2Frd%2C1@127.0.0.1:{env.nats.port}").stderr
    assert "p%40ss" not in log and password not in log


def test_token(lab):
    env = lab.env(nats=lab.nats(config="authorization { token: s3cr3t }", login={"token": "s3cr3t"}))
    assert "hunter2" not in assert_turned_away(env, "authorization",
                                               nats_url=f"nats://hunter2@127.0.0.1:{env.nats.port}")
    assert_publishes(env, "--nats-token", "s3cr3t")
    assert_publishes(env, "--nats-token-file", write(env, "token", "s3cr3t\n"))
    assert "s3cr3t" not in assert_publishes(env, nats_url=f"nats://s3cr3t@127.0.0.1:{env.nats.port}").stderr


def test_nkey(lab):
    own, stranger = NKey(lab.directory), NKey(lab.directory)
    users = f"authorization {{ users: [{{user: admin, password: admin}}, {{nkey: {own.public}}}] }}"
    env = lab.env(nats=lab.nats(config=users, login=ADMIN))
    assert stranger.seed not in assert_turned_away(env, "authorization", "--nats-nkey-file",
                                                   write(env, "seed", stranger.seed))
    assert_publishes(env, "--nats-nkey-file", write(env, "seed", own.seed + "\n"))


def test_creds_file(lab):
    operator = Operator(lab.directory)
    env = lab.env(nats=lab.nats(config=operator.config))
    user = NKey(lab.directory)
    foreign = write(env, "foreign.creds", Operator(lab.directory).credentials(user))
    assert user.seed not in assert_turned_away(env, "authorization", "--nats-creds-file", foreign)

    env.emit_many(99, aggregates=10)
    env.drain("--nats-creds-file", write(env, "user.creds", operator.credentials(user)))
    assert env.one("SELECT array_agg(stream_seq ORDER BY stream_seq) FROM outbox.events") == list(range(1, 101))


def test_domain_reaches_the_stream_behind_a_leaf_node(lab):
    port = lab.port()
    hub = lab.nats(jetstream="domain: hub", config=f'leafnodes {{ listen: "127.0.0.1:{port}" }}')
    edge = lab.nats(jetstream="domain: edge", config=f'leafnodes {{ remotes: [{{url: "nats://127.0.0.1:{port}"}}] }}')
    env = lab.env(nats=hub)
    assert_publishes(env, "--nats-domain", "hub", nats_url=edge.url)
    assert edge.client().stream_names() == []

    env.js.delete_stream()
    assert_publishes(env, "--nats-domain", "hub", nats_url=edge.url)
    env.start("--nats-domain", "nowhere", nats_url=edge.url).wait_log(r"\$JS\.nowhere\.API")


@pytest.mark.threads
def test_several_hosts_of_which_the_first_is_mute(lab, env):
    mute, first, second = (lab.proxy(env.nats.port) for _ in range(3))
    mute.swallow()
    ports = [mute.port, lab.port(), first.port, second.port]
    env.start(nats_url=",".join(f"nats://127.0.0.1:{port}" for port in ports))
    with steady_load(env):
        wait_progress(env)
        first.refuse()
        wait_until(lambda: second.connections, "the next host")
        wait_progress(env)
    env.wait_sent()
    env.assert_delivered()


@pytest.mark.threads
@pytest.mark.parametrize("silence", ["swallow", "hold"])
def test_silent_server_is_given_up_while_the_probe_answers(lab, env, silence):
    """Held traffic fills the socket's buffers, so that a write would block."""
    proxy = lab.proxy(env.nats.port)
    publisher = env.start(nats_url=f"nats://127.0.0.1:{proxy.port}", listen=True)
    env.wait_state(env.emit())
    getattr(proxy, silence)()
    env.emit_many(200, aggregates=200, padding=100_000)
    wait_until(lambda: publisher.get("/healthz", timeout=2).status == 200
               and publisher.metric("outboxd_connection_up", server="nats") == 0, "our own deadline")
    assert env.states() == {"sent": 1, "pending": 200}
    proxy.cut()
    proxy.resume()
    env.wait_sent()
    env.assert_delivered()


SLOW_LOOKUP = """
#include <netdb.h>
#include <unistd.h>
int getaddrinfo(const char *host, const char *service, const struct addrinfo *hints, struct addrinfo **found)
{
    int (*real)(const char *, const char *, const struct addrinfo *, struct addrinfo **);
    real = dlsym(RTLD_NEXT, "getaddrinfo");
    if (host == NULL || strcmp(host, "slow.invalid") != 0)
        return real(host, service, hints, found);
    close(open("asked", O_CREAT | O_WRONLY, 0600));
    while (access("answer", F_OK) != 0)
        usleep(10000);
    return real("127.0.0.1", service, hints, found);
}
"""


@pytest.mark.slow  # a sanitizer's runtime must be loaded first
def test_name_lookup_that_hangs_freezes_neither_the_probe_nor_the_exit(lab, env):
    library = env.directory / "lookup.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-D_GNU_SOURCE", "-includedlfcn.h", "-includefcntl.h",
                    "-includestring.h", "-o", library, "-xc", "-"], input=SLOW_LOOKUP, text=True, check=True)
    options = {"env": {"LD_PRELOAD": library}, "listen": True, "database_url": env.url(host="slow.invalid"),
               "nats_url": f"nats://slow.invalid:{env.nats.port}"}
    event = env.emit()
    stopped, patient = env.start(**options), env.start(**options)
    wait_until((env.directory / "asked").exists, "a lookup")
    stays_true(lambda: patient.get("/healthz", timeout=2).status == 200, "the probe answers")
    assert stopped.stop(timeout=20) == 0
    (env.directory / "answer").touch()
    env.wait_state(event)


def documented_permissions():
    """The block that docs/connections.md tells operators to copy."""
    page = (REPO / "docs/connections.md").read_text()
    block = re.search(r"```\n(permissions: \{.*?\n\})\n```", page, re.DOTALL)[1]
    publish, subscribe = (re.findall(r'"([^"]+)"', part) for part in block.split("subscribe:"))
    return {"publish": publish, "subscribe": subscribe}


def restricted_env(lab, permissions):
    users = ("authorization { users: [{user: admin, password: admin},"
             f" {{user: outboxd, password: outboxd, permissions: {json.dumps(permissions)}}}] }}")
    return lab.env(nats=lab.nats(config=users, login=ADMIN))


LOGIN = ["--nats-user", "outboxd", "--nats-password", "outboxd"]


def test_documented_permissions_are_enough_and_each_is_used(lab):
    permissions = documented_permissions()
    env = restricted_env(lab, permissions)
    wire = Wire(lab, env.nats.port)
    first = env.start(*LOGIN, "--lease", "1s", nats_url=wire.url)
    env.wait_state(env.emit())
    env.js.update_stream(duplicate_window=SECOND)
    wire.swallow_acknowledgements()
    env.emit_many(50, aggregates=50)
    wait_until(lambda: env.js.count() == 51, "the broker to store more")
    first.kill()
    wire.resume()
    outlast_duplicate_window(env)
    env.drain(*LOGIN, nats_url=wire.url)
    env.assert_delivered()

    env.js.delete_stream()
    env.drain(*LOGIN, nats_url=wire.url)
    env.assert_delivered()

    env.js.delete_stream()
    env.js.create_stream(max_consumers=1)
    env.js.create_consumer("OUTBOX", "takes-the-only-place")
    env.drain(*LOGIN, nats_url=wire.url)
    env.start(*LOGIN, nats_url=wire.url)
    wait_until(lambda: {"$JS.API.STREAM.MSG.GET.OUTBOX", "$JS.API.CONSUMER.LIST.OUTBOX"} <= {*wire.requests},
               "a check without a consumer, and a look at the consumers")
    env.assert_delivered()
    assert "Violation" not in env.nats.nodes[0].log()
    used = {*wire.requests, *(message.subject for message in wire.sent)}
    for allowed in permissions["publish"]:
        pattern = re.escape(allowed).replace(r"\*", r"[^.]+").replace(">", ".+")
        assert any(re.fullmatch(pattern, subject) for subject in used), f"{allowed} is not needed"


def test_inbox_prefix(lab):
    env = restricted_env(lab, {"subscribe": ["replies.billing.>"]})
    plain = env.start(*LOGIN)
    plain.wait_log("--nats-inbox-prefix")
    plain.stop()
    assert_publishes(env, *LOGIN, "--nats-inbox-prefix", "replies.billing")
    env.js.delete_stream()
    assert_publishes(env, *LOGIN, "--nats-inbox-prefix", "replies.billing")


@pytest.mark.parametrize("also", [[], ["$JS.API.STREAM.INFO.OUTBOX"]], ids=["publish only", "and info"])
def test_fewer_rights_work_and_the_log_says_what_is_weaker(lab, also):
    env = restricted_env(lab, {"publish": ["outbox.>", *also], "subscribe": ["_INBOX.>"]})
    env.js.create_stream()
    wire = Wire(lab, env.nats.port)
    first = env.start(*LOGIN, "--lease", "1s", "--ack-timeout", "1m", nats_url=wire.url)
    env.wait_state(env.emit())
    wire.swallow_acknowledgements()
    env.emit_many(100, aggregates=50)
    wait_until(lambda: env.js.count() == 51, "the broker to store more")
    first.kill()

    second = env.start(*LOGIN, listen=True)
    second.wait_log("duplicate window", "warn")
    wait_settled(env)
    env.assert_delivered()
    wait_metric(second, "outboxd_duplicates_total", 50)
    wait_connection(second, "nats", up=True)
    assert len(second.logs("duplicate window")) == 1
    assert not journal(env, "loss")


def test_user_who_may_have_no_consumer_reads_back_by_fetching(lab):
    env = restricted_env(lab, {"publish": ["outbox.>", "$JS.API.STREAM.>"], "subscribe": ["_INBOX.>"]})
    env.js.create_stream()
    leave_unmarked(lab, env, *LOGIN)
    env.drain(*LOGIN)
    env.assert_delivered()


def test_publisher_that_may_not_read_back_leaves_it_to_one_that_may(lab):
    env = restricted_env(lab, {"publish": ["outbox.>", "$JS.API.STREAM.INFO.OUTBOX"], "subscribe": ["_INBOX.>"]})
    env.js.create_stream(duplicate_window=SECOND)
    wire = Wire(lab, env.nats.port)
    wire.swallow_acknowledgements()
    env.emit_many(50, aggregates=50)
    first = env.start(*LOGIN, "--lease", "1s", "--ack-timeout", "1m", nats_url=wire.url)
    wait_until(lambda: env.js.count() == 50, "the broker to store them")
    first.kill()

    wire.passes = lambda message: False
    second = env.start(*LOGIN, "--lease", "1s", nats_url=wire.url)
    second.wait_log("duplicate window", "warn")
    assert second.stop() == 0
    outlast_duplicate_window(env)
    env.drain("--nats-user", "admin", "--nats-password", "admin")
    env.assert_delivered()
