"""NATS as providers and platform teams run it: an operator with a limited account, and a leaf node."""

from typing import Any, Mapping, Optional

from .env import Env
from .faults import SECOND, Wire, outlast_duplicate_window
from .lab import Lab
from .nats_server import Nats
from .nkeys import NKey
from .system import wait_until

_CORE = dict.fromkeys(["subs", "data", "payload", "conn", "imports", "exports"], -1)
UNLIMITED = dict.fromkeys(["mem_storage", "disk_storage", "streams", "consumer"], -1)


def hosted_env(lab: Lab, limits: Mapping[str, Any], tiers: Optional[Mapping[str, Mapping[str, Any]]] = None,
               **server: Any) -> tuple[Env, list[Any]]:
    """An outbox whose NATS account has these JWT limits, and the flags that log outboxd in to it."""
    directory = lab.subdirectory("keys")
    operator = NKey(directory, "O")
    system, provider, tenant = (NKey(directory, "A") for _ in range(3))
    jetstream = {"tiered_limits": {name: {**UNLIMITED, **tier} for name, tier in tiers.items()}} if tiers else UNLIMITED
    accounts = {system: _CORE, provider: {**_CORE, **UNLIMITED}, tenant: {**_CORE, **jetstream, **limits}}
    preload = "\n".join(f'{key.public}: "{operator.issue(key, "account", limits=its)}"'
                        for key, its in accounts.items())
    config = (f'operator: "{operator.issue(operator, "operator")}"\nsystem_account: {system.public}\n'
              f'resolver: MEMORY\nresolver_preload {{\n{preload}\n}}\n')

    def token(account: NKey, user: NKey, **claims: Any) -> str:
        return account.issue(user, "user", subs=-1, data=-1, payload=-1, **claims)

    user = NKey(directory)
    # The harness needs an account without limits to see that a cluster has formed.
    nats = lab.nats(config=config, login={"jwt": token(provider, user, bearer_token=True)}, **server)
    nats.login = {"jwt": token(tenant, user, bearer_token=True)}
    creds = directory / "user.creds"
    creds.write_text(f"{token(tenant, user)}\n{user.seed}\n")
    return lab.env(nats=nats), ["--nats-creds-file", creds]


def hub_and_leaf(lab: Lab, **server: Any) -> tuple[Nats, Nats]:
    """Two servers with the JetStream domains hub and edge, once their link is up."""
    port = lab.port()
    hub = lab.nats(jetstream="domain: hub", config=f'leafnodes {{ listen: "127.0.0.1:{port}" }}', **server)
    edge = lab.nats(jetstream="domain: edge", config=f'leafnodes {{ remotes: [{{url: "nats://127.0.0.1:{port}"}}] }}',
                    **server)
    with edge.client(domain="hub", timeout=2) as client:
        wait_until(lambda: client.api("INFO"), "the leaf node's link", ignore=Exception)
    return hub, edge


def leave_unmarked(lab: Lab, env: Env, *flags: Any, port: Optional[int] = None, count: int = 20) -> None:
    """Kills a publisher whose events are stored and still pending, and waits until the stream would take them twice."""
    env.js.update_stream(duplicate_window=SECOND)
    before = env.js.count()
    wire = Wire(lab, port or env.nats.port)
    wire.swallow_acknowledgements()
    env.emit_many(count, aggregates=count, aggregate_type="unmarked")
    publisher = env.start(*flags, "--lease", "1s", "--ack-timeout", "1m", nats_url=wire.url)
    wait_until(lambda: env.js.count() == before + count, "the broker to store the events")
    publisher.kill()
    outlast_duplicate_window(env)
