"""Stores what this release writes, for tests/e2e/test_upgrade.py."""

import gzip
import json
import sys

from support import Lab

from . import FOLDER, answers, empty_site
from .past import STREAM, live_a_little

# Later releases must give the same answers. They may add columns.
QUESTIONS = [
    "SELECT * FROM outbox.events ORDER BY aggregate_type, aggregate_id, aggregate_seq",
    "SELECT * FROM outbox.parked",
    "SELECT * FROM outbox.routes",
    "SELECT * FROM outbox.accepted",
    "SELECT * FROM outbox.history('order', 1)",
    "SELECT name, value FROM outbox.config() WHERE name IN ('source', 'retention') ORDER BY name",
    "SELECT hold ->> 'name' AS name FROM jsonb_array_elements(outbox.status()::jsonb #> '{retention,holds}') hold",
]


def main() -> None:
    with Lab() as lab:
        env, copy = empty_site(lab)
        folder = FOLDER / env.run("--version").stdout.split()[1]
        if folder.exists():
            sys.exit(f"{folder} exists: raise VERSION in the Makefile")
        live_a_little(env, copy)
        expected = {query: answers(env, query) for query in QUESTIONS}
        assert all(expected.values()), "a question with no answer checks nothing"
        folder.mkdir()
        for each in (env, copy):
            dump = each.pg.dump(each.database)
            (folder / f"{each.database}.sql.gz").write_bytes(gzip.compress(dump.encode(), mtime=0))
        messages = [{"subject": message.subject, "headers": message.headers, "data": message.data.hex()}
                    for message in env.messages()]
        (folder / "stream.json").write_text(json.dumps({"config": STREAM, "messages": messages}, indent=1) + "\n")
        (folder / "answers.json").write_text(json.dumps(expected, indent=1) + "\n")


main()
