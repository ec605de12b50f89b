"""Ways to copy an outbox's database. Each returns the copy, which is set up for the same NATS."""

from .env import Env
from .lab import Lab
from .postgres import Postgres


def attach(lab: Lab, original: Env, pg: Postgres, database: str) -> Env:
    return lab.own(Env(pg, database, original.nats, lab.outboxd(pg.url(database), original.nats_url)))


def by_template(lab: Lab, env: Env) -> Env:
    """The original must have no publisher meanwhile, and a server of its own."""
    env.close()
    name = env.database + "_copy"
    env.pg.sql(f'CREATE DATABASE "{name}" TEMPLATE "{env.database}"')
    return attach(lab, env, env.pg, name)


def by_dump(lab: Lab, env: Env, *options: str) -> Env:
    copy = lab.env(pg=lab.postgres(), nats=env.nats, migrate=False, database=env.database)
    copy.pg.psql(env.pg.dump(env.database, *options), database=copy.database)
    return copy


def by_base_backup(lab: Lab, env: Env) -> Env:
    pg = lab.postgres(start=False)
    env.pg.base_backup(pg.data)
    return attach(lab, env, pg.start(), env.database)
