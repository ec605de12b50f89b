"""What has been released keeps its names and types. Additions pass.

No line of released_interface.txt may change or go. To add those of a new release:
    cd tests && python3 -m e2e.test_released_interface"""

import re
from pathlib import Path

from support import REPO, Lab, wait_until
from support.tables import Copy, make_accounts

RELEASED = Path(__file__).with_name("released_interface.txt")
# The members of these are the user's own.
FREE_FORM = {"payload", "headers"}
# And so are the values of these labels, or they change with each release.
FREE_LABELS = {"stream", "table", "target", "name", "consumer", "version"}


def sql_lines(env):
    overview = (REPO / "docs/sql.md").read_text().split("\n## ")[0]
    names = re.findall(r"`(\w+)`", overview)
    functions = env.sql("""
        SELECT format('function %%s(%%s) -> %%s', proname, pg_get_function_arguments(oid), pg_get_function_result(oid))
        FROM pg_proc WHERE pronamespace = 'outbox'::regnamespace AND proname = ANY (%s)""", [names])
    columns = env.sql("""
        SELECT format('column %%s.%%s %%s', relname, attname, format_type(atttypid, NULL))
        FROM pg_class c JOIN pg_attribute ON attrelid = c.oid AND attnum > 0 AND NOT attisdropped
        WHERE relnamespace = 'outbox'::regnamespace AND relname = ANY (%s)""", [[*names, "history_entry"]])
    settings = env.sql("SELECT 'setting ' || name FROM outbox.config()")
    return [line for line, in functions + columns + settings]


def command_lines(env):
    for command in env.run("help", "--json").json()["commands"]:
        yield f"command {command['name']}"
        for flag in command["flags"]:
            yield f"flag {command['name']} --{flag['name']}{'=' if flag['argument'] else ''}"
            if flag["variable"]:
                yield f"variable {flag['variable']}"


def scrape_with_holder(env, kind):
    def scrape():
        text = publisher.get("/metrics").text
        return text if "\noutboxd_epoch " in text and f'kind="{kind}"' in text else None

    publisher = env.start(listen=True)
    text = wait_until(scrape, f"the metrics to name a {kind} as the holder")
    assert publisher.stop() == 0
    return text


def metric_lines(env):
    """Each metric's type, and each series with all of its labels: one more would split what a query selects."""
    env.sql("SELECT outbox.hold('audit', now() - interval '8 days')")
    texts = [scrape_with_holder(env, "hold")]
    env.configure(hold_consumers="billing")
    env.sql("SELECT outbox.release('audit')")
    env.sql("UPDATE outbox.event SET created_at = created_at - interval '8 days'")
    env.run("prune", "--dry-run", code=1)
    texts.append(scrape_with_holder(env, "consumer"))

    for text in texts:
        yield from (f"metric {each}" for each in re.findall(r"(?m)^# TYPE (.*)", text))
        for name, labels in re.findall(r"(?m)^(\w+)(\{.*\})? ", text):
            pairs = sorted(re.findall(r'(\w+)="((?:[^"\\]|\\.)*)"', labels))
            shown = ",".join(label if label in FREE_LABELS else f"{label}={value}" for label, value in pairs)
            yield f"series {name}{{{shown}}}"


def members(value, path):
    if isinstance(value, str) and re.match(r"\d{4}-\d\d-\d\d.\d\d:", value):
        assert re.fullmatch(r".{10}T.{8}\.\d{6}Z", value), f"{path} is not in the one form of a time: {value}"
    elif isinstance(value, list):
        for each in value:
            yield from members(each, path + "[]")
    elif isinstance(value, dict):
        for name, each in value.items():
            yield f"{path}.{name}"
            if name not in FREE_FORM:
                yield from members(each, f"{path}.{name}")


def json_lines(lab, env):
    """An outbox with a copied table, a parked event, a hold and a replay fills most of each result."""
    env.js.create_stream(max_msg_size=2000)
    make_accounts(env, 1)
    target = ["accounts", "--target-url", Copy(lab, env).url]
    env.sql("SELECT outbox.hold('audit')")

    def shape(*arguments, code=0):
        return list(members(env.run(*arguments, "--json", code=code).json(), f"json {arguments[0]} "))

    lines = shape("migrate") + shape("backfill", "accounts")
    env.emit(payload={"pad": "x" * 3000})
    env.drain(code=1)
    lines += shape("tail", "--no-follow") + shape("mirror", *target, "--drain") + shape("reconcile", *target)
    env.js.purge_stream()
    lines += shape("verify", code=1) + shape("replay", "--all") + shape("prune") + shape("status")
    lines += shape("verify", "--repair", "--aggregate-type", "none")
    lines += shape("replay", "--list") + shape("replay", "--cancel", 1)
    lines += members(env.one("SELECT outbox.replay_outcome(1)"), "json replay_outcome() ")
    return lines + shape("doctor", code=1) + shape("retry", "--all") + shape("skip", "--all", "--reason", "x")


def interface(lab, env):
    return {*sql_lines(env), *command_lines(env), *json_lines(lab, env), *metric_lines(env)}


def test_nothing_that_was_released_is_dropped_or_changed(lab, env):
    released = set(RELEASED.read_text().splitlines())
    assert {line.split()[0] for line in released} == {"function", "column", "setting", "command", "flag", "variable",
                                                      "metric", "series", "json"}
    assert sorted(released - interface(lab, env)) == []


if __name__ == "__main__":
    with Lab() as own:
        RELEASED.write_text("\n".join(sorted({*RELEASED.read_text().splitlines(), *interface(own, own.env())})) + "\n")
