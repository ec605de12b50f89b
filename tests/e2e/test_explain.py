"""`outboxd explain`, and the same look-up over HTTP: each answer is true, and its command helps."""

import json
import shlex
import uuid
from urllib.parse import urlencode

from support import wait_until
from support.copies import by_template
from support.storage import requeue

ODD = "-o'Neil $é"
SECRET = {"pad": "secret" * 500}


def explain(env, event_id, **options):
    [event] = env.run("explain", event_id, "--json", **options).json()["events"]
    return event


def wait_cause(env, event_id, cause):
    return wait_until(lambda: (event := explain(env, event_id))["cause"] == cause and event, cause)


def obey(env, command):
    env.run(*shlex.split(command)[1:])


def consumers(event):
    return {each["name"]: each["state"] for each in event["consumers"]}


def test_an_event_behind_a_parked_one_names_it_and_the_command_frees_both(env):
    env.js.create_stream(max_msg_size=2000)
    first, large, last = (env.emit("order", ODD, payload=payload, headers={"h": "secret"})
                          for payload in ("{}", SECRET, "{}"))
    assert (explain(env, last)["cause"], explain(env, last)["commands"]) == ("no_publisher", ["outboxd run"])
    env.start()
    env.wait_state(large, "parked")
    env.wait_state(first)

    waiting = explain(env, last, database_url=env.url(env.role("operator")))
    assert (waiting["state"], waiting["cause"]) == ("pending", "parked")
    assert waiting["waits_behind"] == {"event_id": large, "aggregate_seq": 2}
    assert "behind #2" in waiting["reason"] and "message size exceeds maximum" in waiting["reason"]
    aggregate = ["explain", "--aggregate-type", "order", f"--aggregate-id={ODD}"]
    whole = env.run(*aggregate, "--json", database_url=env.url(env.role("publisher")))
    assert [(each["event_id"], each["state"], each["in_stream"]) for each in whole.json()["events"]] == [
        (first, "sent", True), (large, "parked", None), (last, "pending", None)]
    assert [each["event_id"] for each in env.run(*aggregate, "--json", "--limit", 1).json()["events"]] == [last]
    text = env.run(*aggregate).stdout
    assert "OUTBOX at sequence 1" in text and "behind #2" in text and text.count(f"outboxd retry {large}") == 1
    assert "secret" not in text + whole.stdout
    assert "permission denied" in env.run("explain", last, database_url=env.url(env.role("writer")), code=3).stderr

    obey(env, waiting["commands"][1])
    env.wait_state(last)
    skipped = wait_cause(env, large, "skipped")
    assert "marker was sent" in skipped["reason"] and (skipped["stream_seq"], skipped["in_stream"]) == (2, True)


def test_it_tells_how_far_each_durable_consumer_has_come(lab, env):
    first, second, third = (env.emit("order", ODD, kind) for kind in ("placed", "paid", "shipped"))
    env.drain()
    for name, config in {"done": {}, "slow": {}, "idle": {}, "other": {"filter_subject": "outbox.order.placed"},
                         "new": {"deliver_policy": "new"},
                         "late": {"deliver_policy": "by_start_sequence", "opt_start_seq": 3}}.items():
        env.js.create_consumer("OUTBOX", name, ack_wait=600 * 10**9, **config)
    for message in env.js.fetch("OUTBOX", "done", 3) + env.js.fetch("OUTBOX", "slow", 2)[:1]:
        env.js.ack(message)
    wait_until(lambda: consumers(explain(env, second)) == {
        "done": "passed", "slow": "delivered", "idle": "behind", "other": "filtered", "new": "began_later",
        "late": "began_later"}, "each state")
    wait_until(lambda: consumers(explain(env, first))["slow"] == "passed", "the acknowledgement")
    assert [consumers(explain(env, third))[name] for name in ("slow", "late")] == ["behind", "behind"]

    offline = explain(env, second, nats_url=f"nats://127.0.0.1:{lab.port()}")
    assert (offline["stream_seq"], offline["in_stream"], offline["consumers"]) == (2, None, None)
    assert "could not confirm" in offline["whereabouts"]

    env.js.delete_message("OUTBOX", 2)
    gone = explain(env, second)
    assert gone["in_stream"] is False and "deleted" in gone["whereabouts"] and consumers(gone)["idle"] == "missed"
    obey(env, gone["commands"][0])
    env.drain()
    assert explain(env, second)["in_stream"] is True and explain(env, second)["stream_seq"] > 3
    requeue(env, third)
    assert explain(env, third)["reason"] == "it is to be sent again; no publisher is running"
    env.drain()

    env.run("prune")
    env.js.purge_stream()
    env.run("prune")
    purged = explain(env, third)
    assert "purge" in purged["whereabouts"] and consumers(purged)["idle"] == "missed"
    assert "outboxd replay --consumer=idle" in purged["commands"]
    env.js.delete_stream()
    assert "does not exist" in explain(env, third)["whereabouts"]


def test_it_names_what_stops_all_sending(lab, env):
    env.configure(resend_window="0s")
    lost = env.emit()
    env.drain()
    copy = by_template(lab, env)
    assert explain(copy, copy.emit())["commands"][0] == "outboxd confirm moved"

    env.sql("SELECT outbox.route('bill', 'BILLS')")
    bill = env.emit("bill")
    env.js.delete_stream()
    env.start()
    assert "BILLS" in wait_until(lambda: (event := explain(env, bill))["cause"] in (
        "stream_failing", "retrying") and event, "the missing stream")["reason"]
    halted = wait_cause(env, env.emit("order", "next"), "halted")
    assert halted["commands"] == ["outboxd verify", "outboxd verify --repair"]
    assert wait_cause(env, lost, "lost")["commands"] == ["outboxd verify --repair"]


def test_ids_as_people_paste_them_and_what_is_not_there(env):
    event_id = env.emit()
    for typed in (event_id.upper(), f' "{event_id}"\r\n', f"{{{event_id}}}", f"urn:uuid:{event_id}", f"{event_id}:2",
                  event_id.replace("-", "")):
        assert explain(env, typed)["event_id"] == event_id
    for wrong, complaint in (([event_id + "0"], "UUID"), (["42"], "UUID"), ([], "either"),
                             (["--aggregate-id=1"], "either"), ([event_id, "--aggregate-type=order"], "either")):
        assert complaint in env.run("explain", *wrong, code=2).stderr
    assert "rolled back" in env.run("explain", uuid.uuid4(), code=1).stdout
    assert env.run("explain", "--aggregate-type=Order", "--aggregate-id=1", "--json", code=1).json()["found"] is False
    env.configure(retention="0s")
    env.drain()
    env.run("prune")
    pruned = env.run("explain", "--aggregate-type=order", "--aggregate-id=1", "--json").json()
    assert (pruned["pruned_through"], pruned["events"]) == (1, []) and "pruned" in pruned["reason"]


def test_commands_name_a_schema_other_than_the_default(env):
    env.run("migrate", "--schema", "shop")
    event_id = env.one("SELECT shop.emit('order', 1, 'placed', '{}')")
    [event] = env.run("explain", event_id, "--schema", "shop", "--json").json()["events"]
    assert (event["stream"], event["commands"]) == ("SHOP", ["outboxd run --schema shop"])


def test_the_page_s_look_up_is_the_command_s_and_is_bounded(lab, env):
    event_id = env.emit("order", ODD, payload=SECRET)
    publisher = env.start("--ui", listen=True)
    publisher.get("/page.json")
    env.wait_sent()

    def look_up(**question):
        path = "/explain.json?" + urlencode(question)
        return wait_until(lambda: (answer := publisher.get(path)).status != 202 and answer)

    found = look_up(aggregate_type="order", aggregate_id=ODD)
    assert json.loads(found.text) == env.run("explain", event_id, "--json").json()
    assert [look_up(**wrong).status for wrong in ({}, {"event_id": "42"}, {"aggregate_type": "order"})] == [400] * 3

    alone = lab.outboxd().start("--ui", listen=True)
    assert [alone.get(f"/explain.json?event_id={name}").status for name in "abcdea"] == [202] * 4 + [503, 202]
