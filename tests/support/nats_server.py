"""A nats-server with JetStream, or a cluster of them, of the test's own."""

import contextlib
import os
import secrets
import shutil
import signal
from pathlib import Path
from typing import Any, Mapping, Optional, Sequence

from .certs import Certs, Identity
from .nats_client import NatsClient, NatsError
from .routes import Routes
from .system import REPO, Process, copy_tree, find_program, free_port, read_text, release_port, run, wait_until

# The Debian suite that has each version.
SUITES = {"2.10": "trixie", "newest": "forky"}


def find_server(version: Optional[str]) -> str:
    """The installed nats-server, or one of SUITES."""
    if version is None:
        return find_program("nats-server", "TEST_NATS_SERVER")
    if version not in SUITES:
        raise ValueError(f"the version of nats-server must be one of {list(SUITES)}, not {version!r}")
    path = Path(os.environ.get("TEST_NATS_SERVERS") or REPO / "build/nats") / SUITES[version] / "nats-server"
    if not os.access(path, os.X_OK):
        raise RuntimeError(f"{path} is missing: run `make nats-servers`, or set TEST_NATS_SERVERS")
    return os.path.abspath(path)


def tls_config(certs: Certs, identity: Optional[Identity] = None, verify: bool = False) -> str:
    """A `tls` block for Nats(config=...). With `verify`, clients need a certificate too."""
    identity = identity or certs.issue()
    return (f'tls {{ cert_file: "{identity.cert}", key_file: "{identity.key}", ca_file: "{certs.ca}", '
            f'verify: {str(verify).lower()}, timeout: 20 }}\n')


class NatsNode:
    def __init__(self, directory: Path, name: str, binary: str) -> None:
        self.name = name
        self.binary = binary
        self.port = free_port()
        self.route_port = free_port()
        self.store = directory / name
        self.config_path = directory / f"{name}.conf"
        self.log_path = directory / f"{name}.log"
        self.url = f"nats://127.0.0.1:{self.port}"
        self.process: Optional[Process] = None

    @property
    def running(self) -> bool:
        return self.process is not None and self.process.running

    def start(self) -> None:
        before = self.log().count("Server is ready")
        self.process = Process([self.binary, "-c", self.config_path], self.log_path)
        self.process.wait_for(lambda: self.log().count("Server is ready") > before, "nats-server to be ready")

    def stop(self) -> None:
        if self.process:
            self.process.stop(signal.SIGINT)

    def kill(self) -> None:
        if self.process:
            self.process.kill()

    def restart(self) -> None:
        self.stop()
        self.start()

    def freeze(self) -> None:
        assert self.process
        self.process.freeze()

    def thaw(self) -> None:
        assert self.process
        self.process.thaw()

    def reload(self) -> None:
        assert self.process
        before = len(self.log())
        self.process.signal(signal.SIGHUP)

        def done() -> bool:
            news = self.log()[before:]
            assert "Failed to reload" not in news, news
            return "Reloaded server configuration" in news
        self.process.wait_for(done, "nats-server to reload")

    def log(self) -> str:
        return read_text(self.log_path)


class Nats:
    """`config` is added to each node's file, and `jetstream` inside its jetstream block. `login` holds the
    NatsClient arguments (user, password, token, tls, domain) with which the tests' own client gets in.
    start, stop, kill, freeze, thaw, restart and reload act on all nodes; each of `nodes` has them too.
    A `cuttable` cluster has `routes`."""

    def __init__(self, directory: Path, nodes: int = 1, config: str = "", jetstream: str = "",
                 login: Optional[Mapping[str, Any]] = None, version: Optional[str] = None,
                 cuttable: bool = False) -> None:
        self.directory = directory
        self.binary = find_server(version)
        self.nodes = [NatsNode(directory, f"n{number}", self.binary) for number in range(1, nodes + 1)]
        self.routes = Routes(self.nodes) if cuttable else None
        self.port = self.nodes[0].port
        self.url = ",".join(node.url for node in self.nodes)
        self.login = dict(login or {})
        self._jetstream = jetstream
        self._clients: list[NatsClient] = []
        self.configure(config)

    def configure(self, config: str) -> None:
        """Replace the added text; it takes effect at the next start or reload."""
        for node in self.nodes:
            text = (f'server_name: {node.name}\nlisten: "127.0.0.1:{node.port}"\n'
                    f'jetstream {{\n store_dir: "{node.store}"\n max_file_store: 64GB\n max_memory_store: 4GB\n'
                    f' {self._jetstream}\n}}\n')
            if len(self.nodes) > 1:
                text += self._cluster_config(node)
            node.config_path.write_text(text + config + "\n")

    def _cluster_config(self, node: NatsNode) -> str:
        ports = [self.routes.port(node, peer) if self.routes else peer.route_port for peer in self.others(node)]
        routes = ", ".join(f'"nats://127.0.0.1:{port}"' for port in ports)
        advertise = f'advertise: "127.0.0.1:{self.routes.nowhere}", ' if self.routes else ""
        # no_advertise: a client behind a proxy must not learn a way around it.
        return (f'cluster {{ name: test, listen: "127.0.0.1:{node.route_port}", no_advertise: true, {advertise}'
                f'routes: [{routes}] }}\n')

    def start(self) -> "Nats":
        new = not any(node.store.exists() for node in self.nodes)
        self._start_nodes()
        if len(self.nodes) > 1:
            if new:
                self._found_cluster()
            self.wait_ready()
        return self

    def _start_nodes(self) -> None:
        for node in self.nodes:
            if not node.running:
                node.start()

    def _found_cluster(self) -> None:
        """On 2.10.27, about one new cluster in 25 never admits its third node. It holds nothing yet, so it is made
        anew."""
        for _ in range(5):
            with contextlib.suppress(AssertionError):
                return self._place_probe(15)
            self.kill()
            for node in self.nodes:
                shutil.rmtree(node.store)
            self._start_nodes()

    def _place_probe(self, timeout: float) -> None:
        with self.client(timeout=3) as client:
            wait_until(lambda: client.create_stream("PROBE", ["_probe"], num_replicas=len(self.nodes),
                                                    storage="memory"), "the cluster to form", timeout, ignore=NatsError)

    def wait_ready(self) -> None:
        """Until the cluster can place a stream on every node."""
        self._place_probe(120)
        with self.client(timeout=3) as client:
            wait_until(lambda: "PROBE" not in client.stream_names() or client.delete_stream("PROBE"),
                       "the probe stream to go", ignore=NatsError)

    def stop(self) -> None:
        for node in self.nodes:
            node.stop()

    def kill(self) -> None:
        for node in self.nodes:
            node.kill()

    def freeze(self) -> None:
        for node in self.nodes:
            node.freeze()

    def thaw(self) -> None:
        for node in self.nodes:
            node.thaw()

    def restart(self) -> None:
        self.stop()
        self.start()

    def reload(self, config: Optional[str] = None) -> None:
        if config is not None:
            self.configure(config)
        for node in self.nodes:
            node.reload()

    def copy_store(self) -> Path:
        """Stop, copy every node's store, and start again."""
        self.stop()
        copy = self.directory / f"copy-{secrets.token_hex(4)}"
        copy.mkdir()
        for node in self.nodes:
            copy_tree(node.store, copy / node.name)
        self.start()
        return copy

    def put_back(self, copy: Path) -> None:
        self.kill()
        for node in self.nodes:
            copy_tree(copy / node.name, node.store)
        self.start()

    def client(self, nodes: Optional[Sequence[NatsNode]] = None, **options: Any) -> NatsClient:
        """Of the first of `nodes` that accepts it."""
        client = NatsClient([node.port for node in nodes or self.nodes], **{**self.login, **options})
        self._clients.append(client)
        return client

    def leader(self, stream: str = "OUTBOX", among: Optional[Sequence[NatsNode]] = None) -> NatsNode:
        """Waits until one of `among` leads, and asks only those, since a node that is cut off names the old leader."""
        nodes = {node.name: node for node in among or self.nodes}
        with self.client(among, timeout=3) as client:
            return wait_until(lambda: nodes.get(client.stream_info(stream)["cluster"].get("leader")),
                              f"a leader of {stream}", ignore=NatsError)

    def others(self, node: NatsNode) -> list[NatsNode]:
        return [peer for peer in self.nodes if peer is not node]

    @property
    def version(self) -> tuple[int, ...]:
        text = run([self.binary, "-v"]).stdout.split(" v")[-1].strip().split("-")[0]
        return tuple(int(part) for part in text.split("."))

    def close(self) -> None:
        for client in self._clients:
            client.close()
        self.kill()
        if self.routes:
            self.routes.close()
        for node in self.nodes:
            release_port(node.port)
            release_port(node.route_port)
