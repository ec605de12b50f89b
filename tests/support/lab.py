"""The owner of everything that one test, or one script, starts."""

import contextlib
import itertools
import shutil
import tempfile
from pathlib import Path
from typing import Any, Callable, Optional, Sequence, TypeVar

from .certs import Certs
from .env import Env
from .nats_server import Nats
from .outboxd import Outboxd
from .pgbouncer import PgBouncer
from .postgres import Postgres
from .proxy import Proxy
from .system import Process, free_port, read_text, release_port

T = TypeVar("T")

_with_template: set[Postgres] = set()


class Lab:
    """A context manager. On leaving, it ends every outboxd, then the rest in reverse order, and removes its files,
    or moves them to `keep_in`."""

    def __init__(self, shared_postgres: Optional[Callable[[], Postgres]] = None) -> None:
        self.directory = Path(tempfile.mkdtemp(prefix="outboxd-test-"))
        self.directory.chmod(0o755)  # PostgreSQL may run as another user
        self.keep_in: Optional[Path] = None
        self._shared_postgres = shared_postgres
        self._shared_logs: dict[Path, int] = {}
        self._numbers = itertools.count(1)
        self._programs: list[Outboxd] = []
        self._stack = contextlib.ExitStack()
        self._stack.callback(self._clear_away)

    def __enter__(self) -> "Lab":
        return self

    def __exit__(self, *_: Any) -> None:
        for program in self._programs:
            for publisher in program.started:
                self._stack.callback(publisher.close)
        self._stack.close()

    def _clear_away(self) -> None:
        if self.keep_in:
            self.keep_in.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(self.directory, self.keep_in)
        shutil.rmtree(self.directory, ignore_errors=True)

    def own(self, thing: T) -> T:
        """Call thing.close() at the end."""
        return self._stack.enter_context(contextlib.closing(thing))

    def subdirectory(self, name: str) -> Path:
        path = self.directory / f"{name}-{next(self._numbers)}"
        path.mkdir()
        path.chmod(0o755)
        return path

    def port(self) -> int:
        """A port of our own on which nothing listens."""
        port = free_port()
        self._stack.callback(release_port, port)
        return port

    def postgres(self, start: bool = True, **options: Any) -> Postgres:
        server = self.own(Postgres(self.subdirectory("pg"), **options))
        return server.start() if start else server

    def standby(self, primary: Postgres, **options: Any) -> Postgres:
        """A streaming replica. To make it lag, stop it, or pause its replay."""
        server = self.postgres(start=False, **options)
        primary.base_backup(server.data, standby=True)
        return server.start()

    def nats(self, start: bool = True, **options: Any) -> Nats:
        server = self.own(Nats(self.subdirectory("nats"), **options))
        return server.start() if start else server

    def pgbouncer(self, postgres: Postgres, **options: Any) -> PgBouncer:
        return self.own(PgBouncer(self.subdirectory("pgbouncer"), postgres, **options)).start()

    def proxy(self, target_port: int, **options: Any) -> Proxy:
        return self.own(Proxy(target_port, **options))

    def certs(self) -> Certs:
        return Certs(self.subdirectory("certs"))

    def process(self, argv: Sequence[Any], **options: Any) -> Process:
        """Any other program, in the background; killed at the end."""
        process = Process(argv, self.subdirectory("process") / "output.log", **options)
        self._stack.callback(process.kill)
        return process

    def outboxd(self, database_url: Optional[str] = None, nats_url: Optional[str] = None,
                binary: Optional[Path] = None) -> Outboxd:
        """The program alone. An address that is left out becomes a closed port of our own, never a default."""
        self._programs.append(Outboxd(
            self.subdirectory("outboxd"), database_url or f"postgresql://postgres@127.0.0.1:{self.port()}/none",
            nats_url or f"nats://127.0.0.1:{self.port()}", binary))
        return self._programs[-1]

    def env(self, pg: Optional[Postgres] = None, nats: Optional[Nats] = None, migrate: bool = True,
            lanes: Optional[int] = None, database: Optional[str] = None, encoding: str = "UTF8",
            owner: str = "postgres") -> Env:
        """A new database on `pg` (by default the shared server), and `nats` (by default a new server).

        outboxd connects as the database's `owner`."""
        shared = self._shared_postgres() if self._shared_postgres and not pg else None
        pg = pg or shared or self.postgres()
        cloned = shared and migrate and (lanes, encoding, owner) == (None, "UTF8", "postgres")
        database = pg.create_database(database, encoding, owner, self._migrated_template(pg) if cloned else "template0")
        if shared:
            self._shared_logs.setdefault(shared.log_path, len(shared.log()))
            self._stack.callback(shared.drop_database, database)
        nats = nats or self.nats()
        env = self.own(Env(pg, database, nats, self.outboxd(pg.url(database, owner), nats.url)))
        if cloned:
            pg.sql("SELECT outbox._home_start_anew()", database=database)
        elif migrate:
            env.run("migrate", *(["--lanes", lanes] if lanes else []))
        return env

    def _migrated_template(self, pg: Postgres) -> str:
        """A clone of it with a new source is a new outbox, at a fifth of the cost of `migrate`."""
        name = "migrated_template"
        if pg not in _with_template:
            pg.drop_database(name)
            self.outboxd(pg.url(pg.create_database(name))).run("migrate")
            # Else each clone sets the same hint bits again, and reads past the same dead rows.
            catalogs = pg.sql("SELECT string_agg(oid::regclass::text, ', ') FROM pg_class"
                              " WHERE relkind = 'r' AND relnamespace = 'pg_catalog'::regnamespace")[0][0]
            pg.sql(f"VACUUM (FREEZE, ANALYZE) {catalogs}", database=name)
            pg.sql("SELECT", database=name)  # writes the cache file that a first connection would else build
            _with_template.add(pg)
        return name

    def log_tails(self, lines: int = 30) -> list[tuple[str, str]]:
        """(title, last lines) of every log, for a failure's report."""
        logs = {str(path.relative_to(self.directory)): read_text(path)
                for path in sorted(self.directory.glob("*/*.log"))}
        logs.update({"shared postgres.log": read_text(path)[start:] for path, start in self._shared_logs.items()})
        return [(title, "\n".join(line[:400] for line in text.splitlines()[-(8 if "nats" in title else lines):]))
                for title, text in logs.items() if text]
