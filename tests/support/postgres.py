"""A PostgreSQL server of the test's own."""

import atexit
import contextlib
import functools
import os
import re
import secrets
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any, Mapping, Optional, Sequence
from urllib.parse import quote, urlencode

import psycopg
import psycopg.sql

from .certs import Certs, Identity
from .system import (Process, clean_environment, copy_tree, free_port, give_to_server_account, read_text,
                     release_port, run, wait_until)

TRUST = "host all all 127.0.0.1/32 trust"
PASSWORD = "host all all 127.0.0.1/32 scram-sha-256"
CLIENT_CERT = "hostssl all all 127.0.0.1/32 cert"

# The harness itself comes in through the server's Unix socket, so it works under any rule for TCP.
_OWN_RULES = "local all all trust\nlocal replication all trust\n"

# psycopg's libpq would fill in from these, and PGHOSTADDR or PGSERVICE could send a test to somebody's real server.
for _name in [name for name in os.environ if name.startswith("PG")]:
    del os.environ[_name]


def bin_directory() -> Path:
    if os.environ.get("TEST_PG_BIN"):
        return Path(os.environ["TEST_PG_BIN"]).absolute()
    servers = sorted(Path("/usr/lib/postgresql").glob("*/bin/postgres"), key=lambda path: float(path.parts[-3]))
    if not servers:
        raise RuntimeError("PostgreSQL is not installed: run deploy/deps.sh test, or set TEST_PG_BIN")
    return servers[-1].parent


def initdb(binaries: Path, data: Path) -> Path:
    run([binaries / "initdb", "--no-sync", "--no-instructions", "-U", "postgres", "-A", "trust", "-E", "UTF8",
         "--locale=C", "-D", data], unprivileged=True, cwd=data.parent)
    return data


@functools.cache
def _blank_cluster(binaries: Path) -> Path:
    """Copying it is much cheaper than initdb. The copies share a system identifier."""
    directory = Path(tempfile.mkdtemp(prefix="outboxd-test-"))
    atexit.register(shutil.rmtree, directory, ignore_errors=True)
    give_to_server_account(directory)
    return initdb(binaries, directory / "data")


class Postgres:
    """Its superuser is `postgres`. Not started until start()."""

    def __init__(self, directory: Path, settings: Optional[Mapping[str, Any]] = None, hba: str = TRUST,
                 fsync: bool = False, own_clock: bool = False) -> None:
        self.bin = bin_directory()
        self.directory = directory
        self.data = directory / "data"
        self.log_path = directory / "postgres.log"
        self.port = free_port()
        self.hba = hba
        self.process: Optional[Process] = None
        self.settings: dict[str, Any] = {
            "listen_addresses": "127.0.0.1", "port": self.port, "unix_socket_directories": directory,
            "fsync": "on" if fsync else "off", "max_connections": 150, "max_prepared_transactions": 20,
            "shared_buffers": "64MB", "dynamic_shared_memory_type": "mmap", "timezone": "UTC",
            "unix_socket_permissions": "0700",
            "wal_keep_size": "256MB", "log_line_prefix": "%m [%p] %d ", "log_checkpoints": "off", **(settings or {})}
        give_to_server_account(directory)
        self._clock = directory / "clock" if own_clock else None
        if own_clock:
            self.set_clock(0)

    def start(self) -> "Postgres":
        if not self.data.exists():
            copy_tree(_blank_cluster(self.bin), self.data)
        self._write_configuration()
        faked = ["env", "LD_PRELOAD=/usr/$LIB/faketime/libfaketime.so.1", f"FAKETIME_TIMESTAMP_FILE={self._clock}",
                 "FAKETIME_NO_CACHE=1", "FAKETIME_DONT_FAKE_MONOTONIC=1"] if self._clock else []
        self.process = Process([*faked, self.bin / "postgres", "-D", self.data], self.log_path, unprivileged=True,
                               death_signal="QUIT", cwd=self.directory)
        self.process.wait_for(lambda: self.sql("SELECT 1"), "PostgreSQL to accept connections",
                              ignore=psycopg.OperationalError)
        return self

    @property
    def running(self) -> bool:
        return self.process is not None and self.process.running

    def stop(self) -> None:
        """A fast, clean shutdown."""
        self._end(signal.SIGINT)

    def crash(self) -> None:
        """An immediate shutdown: WAL that was not yet written is lost, and the next start recovers."""
        self._end(signal.SIGQUIT)

    def restart(self) -> None:
        self.stop()
        self.start()

    def freeze(self) -> None:
        self._signal_all(signal.SIGSTOP)

    def thaw(self) -> None:
        self._signal_all(signal.SIGCONT)

    def set_clock(self, offset: int) -> None:
        """With own_clock, step this server's time of day to so many seconds after the true one."""
        assert self._clock, "this server was made without own_clock=True"
        fresh = self._clock.with_suffix(".new")
        fresh.write_text(f"{offset:+d}\n")
        fresh.replace(self._clock)
        if self.running:
            assert abs(self.sql("SELECT extract(epoch FROM now())::float")[0][0] - time.time() - offset) < 60

    def reload(self, settings: Optional[Mapping[str, Any]] = None, hba: Optional[str] = None) -> None:
        """Change settings or the rules for TCP clients; returns once new connections get them."""
        self.settings.update(settings or {})
        self.hba = self.hba if hba is None else hba
        self._write_configuration()
        if self.running:
            before = self.sql("SELECT pg_conf_load_time()")
            self.sql("SELECT pg_reload_conf()")
            wait_until(lambda: self.sql("SELECT pg_conf_load_time()") != before, "PostgreSQL to reload")

    def enable_tls(self, certs: Certs, identity: Optional[Identity] = None, hba: Optional[str] = None) -> None:
        identity = identity or certs.issue()
        files = {"ssl_cert_file": identity.cert, "ssl_key_file": identity.key, "ssl_ca_file": certs.ca}
        for name, source in files.items():
            files[name] = Path(shutil.copy(source, self.directory / name))
            give_to_server_account(files[name])
        self.reload({"ssl": "on", **files}, hba)

    def cold_copy(self) -> Path:
        """Stop, copy the data directory, and start again."""
        self.stop()
        copy = copy_tree(self.data, self.directory / f"copy-{secrets.token_hex(4)}")
        self.start()
        return copy

    def put_back(self, copy: Path) -> None:
        """Stop, go back to a cold copy or a base backup, and start again."""
        self.crash()
        copy_tree(copy, self.data)
        self.start()

    def base_backup(self, target: Optional[Path] = None, standby: bool = False) -> Path:
        target = target or self.directory / f"backup-{secrets.token_hex(4)}"
        self.tool("pg_basebackup", "--no-sync", "--checkpoint=fast", "-D", target, *(["-R"] if standby else []),
                  unprivileged=True, cwd=self.directory)
        return target

    def wait_caught_up(self, primary: "Postgres") -> None:
        position = primary.sql("SELECT pg_current_wal_flush_lsn()::text")[0][0]
        wait_until(lambda: self.sql("SELECT pg_last_wal_replay_lsn() >= %s::pg_lsn", [position])[0][0],
                   "the standby to catch up")

    def promote(self) -> None:
        assert self.sql("SELECT pg_promote(true, 60)")[0][0], "the standby was not promoted"

    def url(self, database: str = "postgres", user: str = "postgres", password: Optional[str] = None,
            host: str = "127.0.0.1", port: Optional[int] = None, **parameters: Any) -> str:
        """A TCP URL; `port` can be that of a proxy or a pooler in front of the server."""
        login = quote(user, safe="") + (":" + quote(password, safe="") if password else "")
        query = "?" + urlencode(parameters, quote_via=quote) if parameters else ""
        return f"postgresql://{login}@{host}:{port or self.port}/{quote(database, safe='')}{query}"

    def connect(self, database: str = "postgres", user: str = "postgres", autocommit: bool = True,
                **options: Any) -> psycopg.Connection:
        options = {"client_encoding": "UTF8", "application_name": "test", "connect_timeout": 60, **options}
        return psycopg.connect(host=str(self.directory), port=self.port, dbname=database, user=user,
                               autocommit=autocommit, prepare_threshold=None, **options)

    def sql(self, query: Any, params: Optional[Sequence[Any]] = None, database: str = "postgres") -> list[tuple]:
        with self.connect(database) as connection:
            cursor = connection.execute(query, params)
            return cursor.fetchall() if cursor.rownumber is not None else []

    def create_database(self, name: Optional[str] = None, encoding: str = "UTF8", owner: str = "postgres",
                        template: str = "template0") -> str:
        name = name or f"db_{secrets.token_hex(4)}"
        # Without fsync, copying the files is much cheaper than logging each page, the default since version 15.
        strategy = " STRATEGY FILE_COPY" if self.major_version >= 15 and self.settings["fsync"] == "off" else ""
        self.sql(f'CREATE DATABASE "{name}" TEMPLATE {template} ENCODING \'{encoding}\' OWNER "{owner}"{strategy}')
        return name

    def drop_database(self, name: str) -> None:
        with self.connect() as connection:
            left = connection.execute("SELECT quote_literal(gid) FROM pg_prepared_xacts WHERE database = %s", [name])
            for (gid,) in left.fetchall():
                self.sql(f"ROLLBACK PREPARED {gid}", database=name)
            connection.execute(f'DROP DATABASE IF EXISTS "{name}" WITH (FORCE)')

    def create_role(self, prefix: str = "role", password: Optional[str] = None, options: str = "") -> str:
        """A login role with a name that no other test on this server has."""
        name = f"{prefix}_{secrets.token_hex(4)}"
        self.sql(psycopg.sql.SQL("CREATE ROLE {} LOGIN PASSWORD {} " + options).format(
            psycopg.sql.Identifier(name), password))
        return name

    def tool(self, name: str, *args: Any, database: str = "postgres", user: str = "postgres",
             **options: Any) -> subprocess.CompletedProcess:
        """Run psql, pg_dump, pgbench or another client of the same release against this server."""
        variables = {"PGHOST": str(self.directory), "PGPORT": str(self.port), "PGUSER": user, "PGDATABASE": database,
                     "PGCLIENTENCODING": "UTF8"}
        return run([self.bin / name, *args], env=clean_environment(variables), **options)

    def dump(self, database: str, *args: Any) -> str:
        """Plain SQL, less the lines that hold a random key, which an older psql does not know."""
        return re.sub(r"(?m)^\\(un)?restrict .*$", "", self.tool("pg_dump", *args, database=database).stdout)

    def psql(self, script: str, *args: Any, **options: Any) -> subprocess.CompletedProcess:
        return self.tool("psql", "-X", "-q", "-v", "ON_ERROR_STOP=1", *args, input=script, **options)

    @property
    def major_version(self) -> int:
        return int((self.data / "PG_VERSION").read_text())

    def log(self) -> str:
        return read_text(self.log_path)

    def close(self) -> None:
        self.crash()
        if self._clock and self.process:  # libfaketime removes these only at an ordinary exit
            for name in ("faketime_shm", "sem.faketime_sem"):
                Path(f"/dev/shm/{name}_{self.process.pid}").unlink(missing_ok=True)
        release_port(self.port)

    def _write_configuration(self) -> None:
        if self.data.exists():
            quoted = {name: str(value).replace("'", "''") for name, value in self.settings.items()}
            (self.data / "postgresql.conf").write_text("".join(f"{k} = '{v}'\n" for k, v in quoted.items()))
            (self.data / "pg_hba.conf").write_text(_OWN_RULES + self.hba + "\n")

    def _end(self, number: int) -> None:
        if self.process and self.running:
            self.thaw()
            self.process.stop(number)

    def _signal_all(self, number: int) -> None:
        """Each backend leads its own session, so they are found as children of the postmaster."""
        assert self.process
        self.process.signal(number)
        for stat in Path("/proc").glob("[0-9]*/stat"):
            with contextlib.suppress(OSError):
                if int(stat.read_bytes().rsplit(b")", 1)[1].split()[1]) == self.process.pid:
                    os.kill(int(stat.parent.name), number)
