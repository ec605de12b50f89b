"""Input as people type and save it: each form works, or gets a message that names the cause and no secret."""

import socket
from datetime import datetime, timedelta, timezone
from urllib.parse import quote

import psycopg
import pytest

from support.nats_server import tls_config
from support.nkeys import NKey, Operator
from support.postgres import PASSWORD
from support.tables import Copy

SECRET = "hunter2"
ODD_PASSWORDS = ["p@ss:w/rd", "a#b?c=d&e", "/a?b=c", "100% [é] +$;", "a,b", "it's \\ \"so\""]
TAIL = ["tail", "--stream", "OUTBOX", "--no-follow"]


def saved_forms(text):
    """The file as Unix, Notepad and PowerShell save it."""
    crlf = text.replace("\n", "\r\n")
    return [text.rstrip("\n").encode(), f"\n{text}\n".encode(), crlf.encode("utf-8-sig"), crlf.encode("utf-16")]


def run_with_each_form(outboxd, arguments, flag, text):
    for content in saved_forms(text):
        (outboxd.directory / "saved").write_bytes(content)
        outboxd.run(*arguments, flag, "saved")


def test_database_passwords_with_odd_characters(lab):
    pg = lab.postgres()
    env = lab.env(pg=pg, owner=(owner := pg.create_role("owner", SECRET)))
    pg.reload(hba=PASSWORD)
    place, keywords = f"127.0.0.1:{pg.port}/{env.database}", f"host=127.0.0.1 port={pg.port} dbname={env.database}"
    for password in ODD_PASSWORDS:
        env.sql(psycopg.sql.SQL("ALTER ROLE {} PASSWORD {}").format(psycopg.sql.Identifier(owner), password))
        escaped = password.replace("\\", "\\\\").replace("'", "\\'")
        for url in (f"postgres://{owner}:{password}@{place}?sslmode=disable",
                    f"postgresql://{owner}:{quote(password, safe='')}@{place}",
                    f"{keywords} user={owner} password='{escaped}'"):
            env.run("config", database_url=url)
    env.run("config", database_url=f"{keywords} user={owner}", env={"PGPASSWORD": password + "\r"})
    run_with_each_form(env, ["config"], "--database-password-file", password + "\n")
    run_with_each_form(env, ["config"], "--database-url-file", url + "\n")
    (env.directory / "padded").write_text(password + " \r\n")
    assert "ends with a space" in env.run("config", "--database-password-file", "padded", code=3).stderr


def test_nats_passwords_with_odd_characters_and_addresses_with_no_scheme(lab):
    passwords = ODD_PASSWORDS[:-1]
    users = ", ".join(f'{{user: u{n}, password: "{password}"}}' for n, password in enumerate(passwords))
    nats = lab.nats(config=f"authorization {{ users: [{users}] }}", login={"user": "u0", "password": passwords[0]})
    nats.client().create_stream()
    outboxd, place = lab.outboxd(nats_url=nats.url), f"127.0.0.1:{nats.port}"
    for n, password in enumerate(passwords):
        for url in (f"nats://u{n}:{password}@{place}", f"u{n}:{quote(password, safe='')}@{place}/"):
            outboxd.run(*TAIL, nats_url=url)
    outboxd.run(*TAIL, nats_url=place, env={"OUTBOXD_NATS_USER": "u0\r", "OUTBOXD_NATS_PASSWORD": passwords[0] + "\n"})
    run_with_each_form(outboxd, [*TAIL, "--nats-user", "u0"], "--nats-password-file", passwords[0] + "\n")
    run_with_each_form(outboxd, TAIL, "--nats-url-file", url + "\n")


def test_a_password_in_the_wrong_place_is_named_and_not_shown(lab):
    outboxd, port = lab.outboxd(), lab.port()
    host = f"host=127.0.0.1 port={port}"
    for url, cause in [(f"postgres://localhost:{SECRET}/db", "@host"),
                       (f"postgres://u@127.0.0.1:{port}/db&password={SECRET}", "follow a ?"),
                       (f"{host} user= password={SECRET}", "part of `user`"),
                       (f"{host} dbname=d;user=u;Pwd={SECRET}", "spaces between"),
                       (f"{host} password=a {SECRET}=b", "invalid connection option"),
                       (f"{host} username=u password={SECRET}", "username"),
                       (f"DATABASE_URL=postgres://u:{SECRET}@127.0.0.1:{port}", "DATABASE_URL"),
                       (f"postgres://u:{SECRET}@127.0.0.1:{port}/db?colour=red", "colour"),
                       (f"'postgres://u:{SECRET}@127.0.0.1:{port}'", "quot"),
                       (f"u:{SECRET}@127.0.0.1:{port}/db", "must be a URL")]:
        for arguments in (["status", "--database-url", url], ["reconcile", "t", "--target-url", url]):
            stderr = outboxd.run(*arguments, code=2).stderr
            assert arguments[-2] in stderr and cause in stderr and SECRET not in stderr, stderr


def test_a_secret_given_for_its_path_is_not_shown(lab):
    outboxd = lab.outboxd()
    for flag in ("--database-password-file", "--nats-password-file", "--nats-token-file", "--nats-nkey-file",
                 "--nats-creds-file", "--nats-tls-ca"):
        for secret in (SECRET, f"/{SECRET}/x", f"-\n{SECRET}\n" * 200):
            stderr = outboxd.run("verify", flag, secret, code=2).stderr
            assert flag in stderr and SECRET not in stderr, stderr
        absent = outboxd.directory / "mount/secret"
        assert f"{absent}: No such file" in outboxd.run("verify", flag, absent, code=2).stderr


def test_a_pipe_for_a_secret_file_is_refused_by_name(lab):
    stderr = lab.outboxd().run("config", "--database-password-file", "/dev/stdin", input=SECRET, code=2).stderr
    assert "pipe" in stderr and SECRET not in stderr


def test_a_missing_setting_is_named_when_the_connection_fails(lab):
    nats = lab.nats(config="authorization { user: a, password: a }", login={"user": "a", "password": "a"})
    outboxd = lab.outboxd(nats_url=nats.url)
    unset = {"OUTBOXD_DATABASE_URL": None, "PGHOST": "127.0.0.1", "PGPORT": lab.port()}
    assert "no --database-url or DATABASE_URL" in outboxd.run("migrate", env=unset, code=3).stderr
    assert "DATABASE_URL" not in outboxd.run("migrate", code=3).stderr
    assert "No credentials were given" in outboxd.run(*TAIL, code=3).stderr
    with socket.create_server(("127.0.0.1", 0)) as mute:
        stderr = outboxd.run(*TAIL, nats_url=f"tls://127.0.0.1:{mute.getsockname()[1]}", code=3).stderr
        assert "handshake_first" in stderr
    assert "ends with a space" in outboxd.run(*TAIL, "--nats-token", SECRET + " ", code=3).stderr
    assert "Check the credentials" in outboxd.run(*TAIL, "--nats-token", SECRET, code=3).stderr


def test_creds_files_as_editors_save_them(lab):
    operator, user = Operator(lab.directory), NKey(lab.directory)
    env = lab.env(nats=lab.nats(config=operator.config))
    creds = operator.credentials(user)
    (env.directory / "user.creds").write_text(creds)
    env.emit()
    env.drain("--nats-creds-file", "user.creds")
    run_with_each_form(env, TAIL, "--nats-creds-file", creds)

    for content, cause in [(user.seed, "--nats-nkey-file"), (creds.replace(user.seed, user.seed[:-9]), "seed"),
                           (" \r\n", "empty")]:
        (env.directory / "user.creds").write_text(content)
        stderr = env.run(*TAIL, "--nats-creds-file", "user.creds", code=2).stderr
        assert cause in stderr and user.seed[:20] not in stderr


def test_seed_files_as_tools_write_them(lab):
    user = NKey(lab.directory)
    nats = lab.nats(config=f"authorization {{ users: [{{user: a, password: a}}, {{nkey: {user.public}}}] }}",
                    login={"user": "a", "password": "a"})
    nats.client().create_stream()
    outboxd = lab.outboxd(nats_url=nats.url)
    for text in (f"{user.seed}\n{user.public}\n",
                 f"-----BEGIN USER NKEY SEED-----\n{user.seed}\n------END USER NKEY SEED------\n"):
        run_with_each_form(outboxd, TAIL, "--nats-nkey-file", text)
    (outboxd.directory / "saved").write_text(user.public)
    assert "starting SU" in outboxd.run(*TAIL, "--nats-nkey-file", "saved", code=2).stderr


def test_certificates_as_editors_save_them(lab):
    certs = lab.certs()
    nats = lab.nats(config=tls_config(certs, certs.issue(names="IP:127.0.0.1"), False),
                    login={"tls": certs.client_context(certs.issue("test"))})
    nats.client().create_stream()
    outboxd = lab.outboxd(nats_url=f"tls://127.0.0.1:{nats.port}")
    *usable, utf16 = saved_forms(certs.ca.read_text())
    for content in usable:
        (outboxd.directory / "ca").write_bytes(content)
        outboxd.run(*TAIL, "--nats-tls-ca", "ca")
    for content in (utf16, b""):
        (outboxd.directory / "ca").write_bytes(content)
        assert "--nats-tls-ca must be a PEM file" in outboxd.run(*TAIL, "--nats-tls-ca", "ca", code=2).stderr


def test_variables_that_are_empty_injected_or_from_a_file_with_crlf(env):
    known = {flag["variable"] for command in env.run("help", "--json").json()["commands"]
             for flag in command["flags"] if flag["variable"]}
    servers = {"OUTBOXD_DATABASE_URL": env.database_url, "OUTBOXD_NATS_URL": env.nats_url, "OUTBOXD_LISTEN": "off"}
    empty = dict.fromkeys([*known, "DATABASE_URL", "NATS_URL", "PGSSLMODE", "PGCONNECT_TIMEOUT",
                           "PGTARGETSESSIONATTRS"], "")
    injected = {f"{service}_{name}": value for service in ("OUTBOXD", "OUTBOXD_NATS", "OUTBOXD_DATABASE")
                for name, value in {"SERVICE_HOST": "127.0.0.1", "SERVICE_PORT": "1", "SERVICE_PORT_HTTP": "1",
                                    "PORT": "tcp://127.0.0.1:1", "PORT_1_TCP": "tcp://127.0.0.1:1",
                                    "PORT_1_TCP_PROTO": "tcp", "PORT_1_TCP_PORT": "1",
                                    "PORT_1_TCP_ADDR": "127.0.0.1"}.items()}
    typed = {**servers, "OUTBOXD_LISTEN": "OFF", "OUTBOXD_LEASE": "5 Seconds ", "OUTBOXD_MIGRATE": "True",
             "OUTBOXD_LOG_FORMAT": " JSON"}
    for variables in ({**empty, **servers}, injected, {name: value + "\r" for name, value in typed.items()}):
        event = env.emit()
        assert env.drain("--log-level", "warn", env=variables).stderr == ""
        assert env.state(event) == "sent"
    assert "OUTBOXD_PORT" in env.run("config", env={"OUTBOXD_PORT": "9477"}).stderr


def test_table_names_in_any_letter_case(lab, env):
    copy = Copy(lab, env)
    env.sql('CREATE SCHEMA "Shop"; CREATE TABLE "Shop"."OrderLines" (id int PRIMARY KEY)')
    env.sql("""INSERT INTO "Shop"."OrderLines" VALUES (1); SELECT outbox.track('"Shop"."OrderLines"')""")
    for name in ("OrderLines", "ORDERLINES", "shop.orderlines", '"Shop"."OrderLines"'):
        assert env.run("backfill", name, "--json").json()["table"] == "Shop.OrderLines"
    assert "OrderLines" in env.run("backfill", "order_lines", code=2).stderr
    env.drain()

    copy.table = "orderlines"
    copy.sql('CREATE TABLE "Lines" (id int PRIMARY KEY); CREATE TABLE lines (id int PRIMARY KEY)')
    copy.mirror("--target-table", "Lines")
    assert (copy.rows("id", '"Lines"'), copy.rows("id", "lines")) == ([(1,)], [])
    copy.sql("DROP TABLE lines")
    copy.table = "SHOP.OrderLines"
    assert copy.reconcile("--target-table", "PUBLIC.LINES").json()["ok"]


def test_flags_and_shared_settings_read_the_same_durations(env):
    for text, seconds in {"0": 0, "250ms": 0.25, "1.5h": 5400, "1h30m": 5400, "1H 30min": 5400, "90 minutes": 5400,
                          "7D": 604800, "2 weeks": 1209600, "1 day 1 sec 1 MS": 86401.001}.items():
        env.configure(retention=text)
        assert env.one("SELECT outbox._duration(outbox._get_setting('retention'))") == timedelta(seconds=seconds), text
        before = datetime.now(timezone.utc)
        since = datetime.fromisoformat(env.run("verify", "--since", text, "--json").json()["since"])
        assert before <= since + timedelta(seconds=seconds) <= datetime.now(timezone.utc), text
    for text in ("5", "1M", "1h30M", "1 month", "1y", "1,5h", "1h30", "30m1h", "PT5S", "01:30", "99999999w"):
        with pytest.raises(psycopg.errors.InvalidParameterValue, match="retention must be"):
            env.configure(retention=text)
        assert "--lease must be a duration" in env.run("run", "--lease", text, code=2).stderr


def test_every_duration_flag_takes_the_usual_spellings(lab):
    outboxd = lab.outboxd()
    # Each call fails at a later step, or at the closed port.
    for command, flag in [("run --drain --listen x", "--timeout"), ("run --listen x", "--lease"),
                          ("run --listen x", "--ack-timeout"), ("run --listen x", "--drain-on-term"),
                          ("status", "--database-timeout"), ("replay --all --wait", "--timeout"),
                          (f"reconcile t --target-url {outboxd.database_url}", "--timeout")]:
        assert flag not in outboxd.run(*command.split(), flag, "1 min 30s", code=None).stderr
        assert f"{flag} must be a duration" in outboxd.run(*command.split(), flag, "90", code=2).stderr


def test_times_in_the_usual_spellings(env):
    env.sql(f"ALTER DATABASE {env.database} SET timezone = 'Europe/Berlin'")
    env.sql(f"ALTER DATABASE {env.database} SET datestyle = 'German, DMY'")

    def read(text):
        return datetime.fromisoformat(env.run("verify", "--since", text, "--json").json()["since"])

    for text in ("2021-02-03T23:00:00Z", "2021-02-03t23:00z", "2021-02-04 01:00:00.000+02", "2021-02-03T18:00-0500",
                 "2021-02-04", "2021/2/4", "2021.02.04", "2021-02-03 23:00 UTC", "2021-02-04 08:00 Asia/Tokyo",
                 "20210203T230000Z", "Wed Feb  3 23:00:00 UTC 2021", "Wed, 03 Feb 2021 23:00:00 GMT", "4 Feb 2021",
                 "February 3, 2021 11:00 PM UTC", "@1612393200"):
        assert read(text) == datetime(2021, 2, 3, 23, tzinfo=timezone.utc), text
    assert read("Yesterday") < read("today") <= read("now")
    assert read("2 hours ago") <= read("-2h") <= read("2h") < read("119m")
    for arguments in (["verify", "--since"], ["replay", "--dry-run", "--since"], ["replay", "--dry-run", "--until"]):
        env.run(*arguments, "2021-02-04")
        for text, cause in [("03/02/2021", "year first"), ("4 Feb 21", "year first"), ("1612393200", "@"),
                            ("", "must be"), ("2021-02-04 01:00 UTC+2", "+02:00"), ("2021-02-30", "out of range")]:
            stderr = env.run(*arguments, text, code=2).stderr
            assert arguments[-1] in stderr and cause in stderr, stderr
