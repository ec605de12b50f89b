"""Random writes, changes of the schema and kills. TEST_MIRROR_SEEDS=FIRST-LAST runs other seeds."""

import os
import random
import re

import pytest

from support.tables import Copy

FIRST, LAST = map(int, os.environ.get("TEST_MIRROR_SEEDS", "1-1").split("-"))
TABLES = ("t0", "t1", "t2")
NAMES = "abcdef"
# Each type, a value of it, and the types that it may become.
TYPES = {"int": ("{n}", ["bigint", "numeric(14,6)", "text"]),
         "bigint": ("{n}::bigint * 5000000", ["numeric", "text"]),
         "numeric(10,2)": ("{n} / 7.0", ["numeric(14,6)", "numeric"]),
         "numeric(14,6)": ("{n} / 7.0", ["numeric(10,2)", "numeric"]),
         "numeric": ("{n} / 7.0", ["text"]),
         "real": ("{n} / 7.0", ["float8"]),
         "float8": ("{n} / 7.0", ["real"]),
         "varchar(4)": ("'{n}'", ["text", "int"]),
         "text": ("'{n}'", [])}


class World:
    """Three tables of random columns. Every transaction keeps the sum of `money` over all of them at 0."""

    def __init__(self, lab, env, seed):
        self.env, self.chance = env, random.Random(seed)
        self.columns = {table: {name: self.chance.choice(list(TYPES)) for name in NAMES[:3]} for table in TABLES}
        self.copy = Copy(lab, env, "--all")
        self.mirror, self.publishers, self.stops = None, [], []
        for table in TABLES:
            columns = "(id int PRIMARY KEY, money int, " + ", ".join(map(" ".join, self.columns[table].items())) + ")"
            env.sql(f"CREATE TABLE {table} {columns}; SELECT outbox.track('{table}')")
        self.copy.sql(f"CREATE TABLE {TABLES[-1]} {columns}")  # the mirror may not alter this one
        self.write()
        self.copy.catch_up()

    def put(self, table, money):
        values = {name: TYPES[kind][0].format(n=self.chance.randrange(1000))
                  for name, kind in self.columns[table].items()}
        return (f"INSERT INTO {table} AS t (id, money, {', '.join(values)})"
                f" VALUES ({self.chance.randrange(12)}, {money}, {', '.join(values.values())}) ON CONFLICT (id)"
                f" DO UPDATE SET money = t.money + excluded.money, {self.chance.choice(list(values))} = NULL,"
                " id = t.id")

    def write(self):
        for _ in range(self.chance.randint(1, 8)):
            one, other = self.chance.choices(TABLES, k=2)
            extra = self.chance.choice([f"DELETE FROM {one} WHERE money = 0", "SELECT",
                                        f"UPDATE {one} SET id = id + 100 WHERE id = 3"
                                        f" AND NOT EXISTS (SELECT FROM {one} WHERE id = 103)",
                                        "SELECT outbox.emit('order', '1', 'made', '{}')"])
            self.env.sql(f"BEGIN; {self.put(one, 1)}; {extra}; {self.put(other, -1)}; COMMIT")

    def alter(self):
        table = self.chance.choice(TABLES)
        columns = self.columns[table]
        name, free = self.chance.choice(list(columns)), [each for each in NAMES if each not in columns]
        action = self.chance.choice(["add", "rename", "retype", "retype", "drop", "rewrite"])
        if action == "add" and free:
            name, kind = self.chance.choice(free), self.chance.choice(list(TYPES))
            default = self.chance.choice(["", "DEFAULT '5'", f"DEFAULT (random() * 9)::int::{kind}"])
            self.env.sql(f"ALTER TABLE {table} ADD {name} {kind} {default}")
            columns[name] = kind
        elif action == "rename" and free:
            new = self.chance.choice(free)
            self.env.sql(f"ALTER TABLE {table} RENAME {name} TO {new}")
            columns[new] = columns.pop(name)
        elif action == "retype" and TYPES[columns[name]][1]:
            kind = columns[name] = self.chance.choice(TYPES[columns[name]][1])
            self.env.sql(f"ALTER TABLE {table} ALTER {name} DROP DEFAULT, ALTER {name} TYPE {kind}"
                         f" USING {name}::{kind}")
        elif action == "drop" and len(columns) > 1:
            self.env.sql(f"ALTER TABLE {table} DROP {name}")
            del columns[name]
        elif action == "rewrite":
            self.env.sql(f"VACUUM FULL {table}")

    def kill(self):
        if self.chance.random() < 0.7:
            self.mirror.kill()
        else:
            self.publishers.pop(0).kill()

    def obey(self, log):
        """A mirror that has stopped must have said how to go on."""
        statement = re.search(r"run(?: there)?: (ALTER .*)", log["message"])
        assert statement and not all(each["ok"] for each in self.copy.status()), log
        self.stops.append(statement[1])
        self.copy.sql(statement[1])

    def keep_running(self):
        if self.mirror and not self.mirror.running and self.mirror.logs(level="error"):
            self.obey(self.mirror.logs(level="error")[-1])
        if not self.mirror or not self.mirror.running:
            self.mirror = self.copy.follow()
        while len(self.publishers) < 2:
            self.publishers.append(self.env.start("--lease", "500ms"))

    def catch_up(self):
        self.env.wait_sent()
        for _ in range(30):
            mirror = self.copy.follow("--drain")
            if mirror.wait() == 0:
                return
            self.obey(mirror.logs(level="error")[-1])
        raise AssertionError(f"the statements do not help: {self.stops[-3:]}")

    def flagged(self):
        status = self.env.one("SELECT outbox.status()")
        return {each["table"].removeprefix("public.") for each in status["tracking_problems"] + status["mirrors"]
                if not each.get("ok")}


@pytest.mark.deadline(600)
@pytest.mark.parametrize("seed", range(FIRST, LAST + 1))
def test_it_ends_with_an_exact_copy_or_names_the_cause(lab, env, seed):
    world = World(lab, env, seed)
    copy, total = world.copy, "SELECT " + " + ".join(f"(SELECT coalesce(sum(money), 0) FROM {t})" for t in TABLES)
    for step in world.chance.choices([world.write, world.alter, world.kill], [6, 3, 1], k=60):
        world.keep_running()
        step()
        assert copy.sql(total) == [(0,)], "half a transaction"
    world.keep_running()
    world.mirror.kill()
    world.catch_up()
    assert copy.sql(total) == [(0,)] and not copy.held()
    assert set(copy.differing(*TABLES)) <= world.flagged(), "a wrong copy with green checks"

    for report in copy.reconcile("--repair", code=None).json_lines():
        for left in report["left_behind"]:
            copy.sql(left["remedy"])
    world.catch_up()
    assert len(copy.reconcile().json_lines()) == len(TABLES)
    assert not copy.differing(*TABLES) and not world.flagged()
