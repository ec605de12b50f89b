"""Each recipe of docs/drivers.md, through the real tool. They need `deploy/deps.sh migration-tools`."""

import json
import os
import re
import shutil
from pathlib import Path
from typing import Callable, NamedTuple

import pytest

from support.system import REPO, clean_environment, run

pytestmark = pytest.mark.extra

RECIPES = dict(re.findall(r"(?m)^\| (\w+) [\d.]+ \| `(.*)` \|$", (REPO / "docs/drivers.md").read_text()))
FS = 'const fs = require("node:fs");\n'


class Tool(NamedTuple):
    command: str
    # The project's files, for the recipe and the SQL of the migration after it.
    files: Callable[[str, str], dict[str, str]]
    # Whether it runs all migrations in one transaction, or each in its own.
    all_or_nothing: bool


def knex(recipe: str, after: str) -> dict[str, str]:
    down = "\nexports.down = async () => {};"
    return {"knexfile.js": 'module.exports = { client: "pg", connection: process.env.DATABASE_URL };',
            "migrations/1_outbox.js": FS + recipe + down,
            "migrations/2_after.js": f"exports.up = (knex) => knex.raw({after!r});" + down}


def drizzle(_: str, after: str) -> dict[str, str]:
    return {"drizzle.config.js": 'module.exports = { dialect: "postgresql", schema: "./schema.js", out: "./drizzle",'
                                 " dbCredentials: { url: process.env.DATABASE_URL } };",
            "schema.js": "", "drizzle/0001_after.sql": after}


def typeorm(recipe: str, after: str) -> dict[str, str]:
    return {"source.js": FS + f"""
        class Outbox1700000000001 {{ {recipe} }}
        class After1700000000002 {{ up(runner) {{ return runner.query({after!r}); }} }}
        module.exports = new (require("typeorm").DataSource)({{
          type: "postgres", url: process.env.DATABASE_URL,
          migrations: [Outbox1700000000001, After1700000000002] }});"""}


def sequelize(recipe: str, after: str) -> dict[str, str]:
    return {"config/config.json": json.dumps({"development": {"use_env_variable": "DATABASE_URL"}}),
            "migrations/1-outbox.js": FS + recipe,
            "migrations/2-after.js": f"exports.up = ({{ sequelize }}) => sequelize.query({after!r});"}


def django(recipe: str, after: str) -> dict[str, str]:
    head = "from pathlib import Path\nfrom django.db import migrations\nclass Migration(migrations.Migration):\n"
    return {"settings.py": "import os\nSECRET_KEY = 'test'\nINSTALLED_APPS = ['shop']\nDATABASES = {'default': "
                           "{'ENGINE': 'django.db.backends.postgresql', 'NAME': os.environ['PGDATABASE']}}",
            "shop/__init__.py": "", "shop/migrations/__init__.py": "",
            "shop/migrations/0001_outbox.py": f"{head} {recipe}",
            "shop/migrations/0002_after.py":
                f"{head} dependencies = [('shop', '0001_outbox')]\n operations = [migrations.RunSQL({after!r})]"}


def alembic(recipe: str, after: str) -> dict[str, str]:
    head = "from pathlib import Path\nfrom alembic import op\nrevision, down_revision = "
    return {"alembic.ini": "[alembic]\nscript_location = .",
            "env.py": "from alembic import context\nfrom sqlalchemy import create_engine\n"
                      "context.configure(connection=create_engine('postgresql://').connect())\n"
                      "with context.begin_transaction():\n context.run_migrations()",
            "versions/outbox.py": f"{head}'1', None\n{recipe}",
            "versions/after.py": f"{head}'2', '1'\ndef upgrade(): op.execute({after!r})"}


def activerecord(recipe: str, after: str) -> dict[str, str]:
    return {"migrate.rb": 'require "active_record"\nActiveRecord::Base.establish_connection(ENV["DATABASE_URL"])\n'
                          'ActiveRecord::MigrationContext.new("db", ActiveRecord::SchemaMigration).migrate',
            "db/1_outbox.rb": f"class Outbox < ActiveRecord::Migration[6.1]\n{recipe}\nend",
            "db/2_after.rb": f"class After < ActiveRecord::Migration[6.1]\ndef up() = execute({after!r})\nend"}


TOOLS = {
    "Knex": Tool("knex migrate:latest", knex, True),
    "Drizzle": Tool("drizzle-kit migrate", drizzle, True),
    "TypeORM": Tool("typeorm migration:run -d source.js", typeorm, True),
    "Sequelize": Tool("sequelize-cli db:migrate", sequelize, False),
    "Django": Tool("/usr/bin/python3 -m django migrate --settings=settings", django, False),
    "Alembic": Tool("/usr/bin/python3 -m alembic upgrade head", alembic, True),
    "ActiveRecord": Tool("ruby migrate.rb", activerecord, False),
}


@pytest.fixture(scope="module")
def node_modules(tmp_path_factory):
    run([REPO / "deploy/deps.sh", "migration-tools"], timeout=900)
    folder = tmp_path_factory.mktemp("tools")
    shutil.copytree(REPO / "tests/migration_tools", folder, dirs_exist_ok=True)
    run(["npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund"], cwd=folder, env=dict(os.environ), timeout=280)
    return folder / "node_modules"


def write(project: Path, files: dict[str, str]) -> None:
    for name, text in files.items():
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text(text)


def test_each_tool_installs_what_migrate_does_and_keeps_its_own_transaction(lab, node_modules):
    assert RECIPES.keys() == TOOLS.keys()
    assert "resolved" not in (REPO / "tests/migration_tools/package-lock.json").read_text(), "it names a registry"
    arguments = ["--set", "hold_consumers=a?:b%s$1", "--grant"]
    direct = lab.env(migrate=False)
    arguments.append(f"{direct.pg.create_role()}=writer")
    direct.run("migrate", *arguments)
    expected = direct.pg.dump(direct.database, "--schema-only", "--schema=outbox")
    for name, tool in TOOLS.items():
        env, project = lab.env(nats=direct.nats, migrate=False), lab.subdirectory(name)
        (project / "node_modules").symlink_to(node_modules)
        write(project, {"package.json": "{}",
                        "outbox.sql": env.run("migrate", "--print", "--no-transaction", *arguments).stdout})
        variables = clean_environment({
            "DATABASE_URL": env.url(), "PGHOST": "127.0.0.1", "PGPORT": str(env.pg.port), "PGUSER": "postgres",
            "PGDATABASE": env.database, "PYTHONDONTWRITEBYTECODE": "1"})
        variables["PATH"] = f"{node_modules}/.bin:{Path(shutil.which('node')).parent}:{variables['PATH']}"

        def shell(command, check=True):
            return run(["sh", "-c", command], cwd=project, env=variables, check=check)

        if name == "Drizzle":
            write(project, {path: text for path, text in drizzle("", "").items() if path.endswith(".js")})
            shell(RECIPES[name] + " && drizzle-kit generate --custom --name=after")
        # A sequence counts through a rollback, and so shows that the second migration was reached.
        env.sql("CREATE SEQUENCE reached")
        write(project, tool.files(RECIPES[name], "SELECT 1 / (nextval('reached') - 1)"))
        assert shell(tool.command, check=False).returncode != 0, name
        assert env.one("SELECT is_called FROM reached"), name
        assert env.one("SELECT to_regnamespace('outbox') IS NULL") == tool.all_or_nothing, name

        write(project, tool.files(RECIPES[name], "CREATE TABLE mine AS SELECT current_setting('lock_timeout')"))
        shell(tool.command)
        assert env.one("TABLE public.mine") == "0", name
        assert env.pg.dump(env.database, "--schema-only", "--schema=outbox") == expected, name
        assert env.run("config", "hold_consumers").stdout == "a?:b%s$1\n", name
        env.emit(name)
        env.drain()
        assert env.states() == {"sent": 1}, name
