"""What each release stored, kept in a folder of its name. `make stored-release` writes one; none is ever rewritten."""

import gzip
import json
from pathlib import Path
from typing import Any, Optional

from support import Lab
from support.env import Env
from support.nats_server import Nats
from support.postgres import Postgres

FOLDER = Path(__file__).parent
RELEASES = sorted(path.parent.name for path in FOLDER.glob("*/stream.json"))
OWNER = "keeper"
ROLES = {"app": "writer", "relay": "publisher", "night": "operator", "reader": "consumer"}


def empty_site(lab: Lab, pg: Optional[Postgres] = None, nats: Optional[Nats] = None) -> tuple[Env, Env]:
    """The outbox's database and a mirror's, on a server with the roles that the dumps name."""
    pg = pg or lab.postgres()
    for role in [OWNER, *ROLES]:
        pg.sql(f"CREATE ROLE {role} LOGIN")
    env = lab.env(pg=pg, nats=nats, migrate=False, database="shop", owner=OWNER)
    return env, lab.env(pg=pg, nats=env.nats, migrate=False, database="copy", owner=OWNER)


def answers(env: Env, query: str) -> list[Any]:
    with env.connect(OWNER, options="-c TimeZone=UTC") as connection:
        return [row for row, in env.sql(f"SELECT to_json(q) FROM ({query}) q", conn=connection)]


def load(lab: Lab, release: str) -> tuple[Env, Env]:
    """The two databases and the stream, as that release left them."""
    site = empty_site(lab)
    for env in site:
        env.pg.psql(gzip.decompress((FOLDER / release / f"{env.database}.sql.gz").read_bytes()).decode(),
                    database=env.database)
    stream = json.loads((FOLDER / release / "stream.json").read_text())
    site[0].js.create_stream(**stream["config"])
    for message in stream["messages"]:
        site[0].js.js_publish(message["subject"], bytes.fromhex(message["data"]), message["headers"])
    return site
