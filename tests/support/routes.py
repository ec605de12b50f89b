"""The links between the nodes of a NATS cluster, which a test can cut and heal."""

import itertools
from typing import TYPE_CHECKING, Sequence

from .proxy import TO_CLIENT, TO_SERVER, Proxy
from .system import free_port, release_port

if TYPE_CHECKING:
    from .nats_server import NatsNode


class Routes:
    """Each node dials each peer through a proxy of its own.

    Nodes also dial any address that a peer tells them of. So all advertise `nowhere`, a closed port, or they would find
    a way around the proxies."""

    def __init__(self, nodes: Sequence["NatsNode"]) -> None:
        self.nowhere = free_port()
        self._nodes = nodes
        self._proxies = {(node, peer): Proxy(peer.route_port) for node, peer in itertools.permutations(nodes, 2)}

    def port(self, node: "NatsNode", peer: "NatsNode") -> int:
        return self._proxies[node, peer].port

    def block(self, source: "NatsNode", target: "NatsNode") -> None:
        """Nothing that `source` writes reaches `target`, whichever dialled. As with TCP, it arrives after heal()
        unless a node has given the connection up."""
        self._proxies[source, target].hold(TO_SERVER)
        self._proxies[target, source].hold(TO_CLIENT)

    def isolate(self, node: "NatsNode", inbound: bool = True, outbound: bool = True) -> None:
        """Silence between the node and all its peers. Its clients still reach it."""
        for peer in self._nodes:
            if peer is not node and inbound:
                self.block(peer, node)
            if peer is not node and outbound:
                self.block(node, peer)

    def disconnect(self, node: "NatsNode") -> None:
        """Close the node's routes and refuse new ones, so that it knows at once that it is alone."""
        for pair, proxy in self._proxies.items():
            if node in pair:
                proxy.refuse()

    def heal(self) -> None:
        for proxy in self._proxies.values():
            proxy.resume()

    def close(self) -> None:
        for proxy in self._proxies.values():
            proxy.close()
        release_port(self.nowhere)
