"""The faults. None takes back what a server has acknowledged, or holds a message up beyond the duplicate window."""

import contextlib
import random
import shutil
import time
from typing import Callable, Sequence

from support import TO_CLIENT, TO_SERVER, NatsError, NatsNode, Proxy, wait_until

from .stage import STREAM, Stage

# Does the harm, undoes it, and returns what it hit.
Fault = Callable[[Stage, random.Random], str]


def linger(chance: random.Random) -> None:
    """Often longer than the lease and the wait for an acknowledgement."""
    time.sleep(chance.uniform(0.1, 2.0))


def linger_long(chance: random.Random, most_s: float) -> None:
    """Half the time, long enough for the others to give up on what they cannot reach."""
    time.sleep(chance.choice([chance.uniform(0.3, 2.0), chance.uniform(most_s / 2, most_s)]))


def kill_publisher(stage: Stage, chance: random.Random) -> str:
    seat = chance.choice(stage.seats)
    seat.process.kill()
    linger(chance)
    seat.restart()
    return seat.name


def freeze_publisher(stage: Stage, chance: random.Random) -> str:
    seat = chance.choice(stage.seats)
    seat.process.freeze()
    linger(chance)
    seat.process.thaw()
    return seat.name


def cut_publisher(stage: Stage, chance: random.Random) -> str:
    """Its connections to both servers lose what one side writes for a while, and are then cut."""
    seat = chance.choice(stage.seats)
    direction = chance.choice([TO_SERVER, TO_CLIENT])
    for proxy in seat.to_nats + seat.to_database:
        proxy.hold(direction)
    linger(chance)
    for proxy in seat.to_nats + seat.to_database:
        proxy.cut()
        proxy.resume()
    return f"{seat.name}, {direction}"


def partition(proxies: Sequence[Proxy], chance: random.Random) -> str:
    """Silence, after which what was written meanwhile arrives late."""
    direction = chance.choice([None, None, TO_SERVER, TO_CLIENT])
    for proxy in proxies:
        proxy.hold(direction)
    linger_long(chance, 6)
    for proxy in proxies:
        proxy.resume()
    return direction or "both ways"


def partition_publisher_from_nats(stage: Stage, chance: random.Random) -> str:
    seat = chance.choice(stage.seats)
    in_use = [proxy for proxy in seat.to_nats if proxy.connections]
    nodes, proxies = chance.choice([("all nodes", seat.to_nats), ("its node", in_use or seat.to_nats[:1])])
    return f"{seat.name} from {nodes}, {partition(proxies, chance)}"


def partition_publisher_from_postgres(stage: Stage, chance: random.Random) -> str:
    seat = chance.choice(stage.seats)
    return f"{seat.name}, {partition(seat.to_database, chance)}"


def kill_consumer(stage: Stage, chance: random.Random) -> str:
    stage.consumer.kill()
    linger(chance)
    stage.start_consumer()
    return "the consumer"


def step_down_publisher(stage: Stage, chance: random.Random) -> str:
    seat = chance.choice(stage.seats)
    assert seat.process.stop() == 0, f"{seat.name} did not end cleanly:\n{seat.process.log()[-2000:]}"
    linger(chance)
    seat.restart()
    return seat.name


def outlast_window(stage: Stage, _: random.Random) -> str:
    """Only reading the stream back can prevent duplicates after this."""
    for seat in stage.seats:
        seat.process.kill()
    time.sleep(stage.duplicate_window_s + 1)
    for seat in stage.seats:
        seat.restart()
    return "all publishers"


def pick_node(stage: Stage, chance: random.Random) -> tuple[NatsNode, str]:
    leader, offset = stage.nats.nodes.index(stage.nats.leader(STREAM)), chance.choice([0, 0, 1, 2])
    node = stage.nats.nodes[(leader + offset) % 3]
    return node, f"{node.name}, {'a follower' if offset else 'the leader'}"


def kill_nats(stage: Stage, chance: random.Random) -> str:
    node, name = pick_node(stage, chance)
    node.kill()
    linger(chance)
    node.start()
    stage.wait_replicas_current()
    return name


def freeze_nats(stage: Stage, chance: random.Random) -> str:
    node, name = pick_node(stage, chance)
    node.freeze()
    linger(chance)
    node.thaw()
    stage.wait_replicas_current()
    return name


def isolate(stage: Stage, node: NatsNode, chance: random.Random) -> str:
    if chance.random() < 0.3:
        stage.routes.disconnect(node)
        return "closed"
    stage.routes.isolate(node)
    return "silent"


def heal_nats(stage: Stage) -> None:
    stage.routes.heal()
    stage.wait_replicas_current()


def partition_nats(stage: Stage, chance: random.Random) -> str:
    """Publishers still reach the node that is cut off, and a deposed leader goes on answering them."""
    node, name = pick_node(stage, chance)
    manner = isolate(stage, node, chance)
    linger_long(chance, 12)
    heal_nats(stage)
    return f"{name}, {manner}"


def partition_nats_one_way(stage: Stage, chance: random.Random) -> str:
    node, name = pick_node(stage, chance)
    peers, deaf = chance.sample(stage.nats.others(node), chance.choice([1, 2, 2])), chance.random() < 0.5
    for peer in peers:
        stage.routes.block(*((peer, node) if deaf else (node, peer)))
    linger_long(chance, 12)
    heal_nats(stage)
    return f"{name}, {'does not hear' if deaf else 'is not heard by'} {' and '.join(peer.name for peer in peers)}"


def partition_nats_flapping(stage: Stage, chance: random.Random) -> str:
    node, name = pick_node(stage, chance)
    times = chance.randint(3, 5)
    for _ in range(times):
        isolate(stage, node, chance)
        linger(chance)
        stage.routes.heal()
        time.sleep(chance.uniform(0.05, 0.5))
    heal_nats(stage)
    return f"{name}, {times} times"


def cut_nats(stage: Stage, _: random.Random) -> str:
    for seat in stage.seats:
        for proxy in seat.to_nats:
            proxy.cut()
    return "all publishers"


def step_down_nats(stage: Stage, _: random.Random) -> str:
    leader = stage.nats.leader(STREAM)
    with contextlib.closing(stage.nats.client(timeout=3)) as client:
        wait_until(lambda: client.step_down(STREAM) is None, "the leader to step down", ignore=NatsError)
    stage.wait_replicas_current()
    return leader.name


def forbid_batches(stage: Stage, chance: random.Random) -> str:
    """Publishers go on sending them until they are refused, or check the stream."""
    def allow(allowed: bool) -> None:
        with contextlib.closing(stage.nats.client(timeout=3)) as client:
            wait_until(lambda: client.update_stream(STREAM, allow_atomic=allowed), "the stream to be changed", 300,
                       ignore=NatsError)
    allow(False)
    linger(chance)
    allow(True)
    return "the stream"


def kill_postgres(stage: Stage, chance: random.Random) -> str:
    stage.primary.crash()
    linger(chance)
    stage.primary.start()
    return "the primary"


def freeze_postgres(stage: Stage, chance: random.Random) -> str:
    stage.primary.freeze()
    linger(chance)
    stage.primary.thaw()
    return "the primary"


def cut_postgres(stage: Stage, _: random.Random) -> str:
    [(count,)] = stage.primary.sql("SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity"
                                   " WHERE application_name IN ('outboxd', 'writer', 'consumer')")
    return f"{count} connections"


def block_standby(stage: Stage, chance: random.Random) -> str:
    """Every durable commit waits for it."""
    stage.standby.freeze()
    linger_long(chance, 6)
    stage.standby.thaw()
    return "the standby"


def step_down_postgres(stage: Stage, _: random.Random) -> str:
    """A switchover. A clean stop sends the standby all WAL, so nothing is lost and the two can swap roles."""
    old, new = stage.primary, stage.standby
    new.wait_caught_up(old)
    old.stop()
    stage.promote_standby()
    (old.data / "postgresql.auto.conf").write_text(
        f"primary_conninfo = 'host={new.directory} port={new.port} user=postgres'\n")
    (old.data / "standby.signal").touch()
    old.start()
    return "the primary"


def fail_over_postgres(stage: Stage, chance: random.Random) -> str:
    """The standby is away while the primary dies. What was committed asynchronously meanwhile was visible, and is gone
    for good, so no publisher may have sent it."""
    old, new = stage.primary, stage.standby
    new.wait_caught_up(old)
    new.stop()
    linger(chance)
    old.crash()
    new.start()
    stage.promote_standby()
    shutil.rmtree(old.data)
    new.base_backup(old.data, standby=True)
    old.start()
    return "the primary"
