"""The URL that an application already has works, or the error names the parameter and the setting that held it."""

import json

import pytest

SECRET = "hunter2"


def test_the_urls_of_frameworks_reach_their_database(env):
    place = f"postgres@127.0.0.1:{env.pg.port}/{env.database}"
    source = env.run("config", "source").stdout
    for url in (f"postgresql://{place}?schema=public", f"postgresql://{place}?schema=shop&pgbouncer=true&",
                f"postgres://{place}?connection_limit=1&pool_timeout=0&sslaccept=accept_invalid_certs&supa=pooler",
                f"postgis://{place}?pool=5&encoding=unicode&prepared_statements=false",
                f"pgsql://{place}?serverVersion=15&charset=utf8", f"ecto://{place}?ssl=false&pool_size=10",
                f"postgresql+asyncpg://{place}?ssl=prefer&prepared_statement_cache_size=0",
                f"postgres://{place}?pool_max_conns=4&statement_cache_mode=describe&search_path=a,b&TimeZone=UTC",
                f"jdbc:postgresql://127.0.0.1:{env.pg.port}/{env.database}?currentSchema=a&user=postgres"
                "&ApplicationName=me@corp&prepareThreshold=0&connectTimeout=5&targetServerType=primary",
                f"r2dbc:postgresql://{place}?sslMode=disable", f"postgres://{place}?"):
        found = env.run("config", "source", env={"OUTBOXD_DATABASE_URL": None, "DATABASE_URL": url})
        assert (found.stdout, found.stderr) == (source, ""), url


def test_no_spelling_of_tls_is_ignored_or_weakened(lab):
    plain = lab.env()
    for query in ("ssl=true", "ssl=1", "ssl=require", "sslmode=no-verify", "sslMode=require", "ssl-mode=require",
                  "sslmode=require&ssl=false", "sslaccept=strict"):
        assert "does not support SSL" in plain.run("config", database_url=f"{plain.url()}?{query}", code=3).stderr
    pg = lab.postgres()
    pg.enable_tls(lab.certs())
    env = lab.env(pg=pg, nats=plain.nats)
    env.run("config", database_url=f"{env.url()}?ssl=true&sslfactory=org.postgresql.ssl.NonValidatingFactory")
    for query in ("sslmode=verify-full&ssl=true", "sslaccept=strict&sslmode=require"):
        assert "root certificate" in env.run("config", database_url=f"{env.url()}?{query}", code=3).stderr


def test_an_error_names_the_cause_and_the_setting_that_was_given(lab):
    outboxd = lab.outboxd()
    url = f"postgres://u:{SECRET}@127.0.0.1:{lab.port()}/db"
    for wrong, cause in [(f"{url}?colour=red", '"colour"'), (f"{url}?sslidentity=a.p12", "PKCS"),
                         (f"{url}?socketFactory=com.example.Tunnel", "socketFactory"),
                         (f"{url}?password=a&{SECRET}", "%26"), (f"Host=h;Username=u;Password={SECRET}", ".NET"),
                         ("mysql://h/db", "must be a URL")]:
        (outboxd.directory / "url").write_text(wrong)
        for origin, value in [("DATABASE_URL", wrong), ("OUTBOXD_DATABASE_URL", wrong),
                              ("OUTBOXD_DATABASE_URL_FILE", "url")]:
            line = json.loads(outboxd.run("status", env={"OUTBOXD_DATABASE_URL": None, origin: value}, code=2).stderr)
            assert line["message"].startswith(f"{origin} ") and cause in line["message"]
            assert "--database-url" not in line["message"] and SECRET not in line["message"]
    assert "--database-url-file must be" in outboxd.run("status", "--database-url-file", "url", code=2).stderr
    assert '"NATS_URL: address 1' in outboxd.run(
        "tail", env={"OUTBOXD_NATS_URL": None, "NATS_URL": "http://127.0.0.1"}, code=2).stderr
    assert "SCHEMA.TABLE" in outboxd.run("mirror", "t", "--target-url", f"{url}?schema=reports", code=2).stderr


@pytest.mark.parametrize("command, flag", [("status", "--database-url"), ("tail", "--nats-url"), ("tail", "--stream"),
                                           ("erase", "--aggregate-id"), ("replay", "--event-type")])
def test_a_second_value_is_never_passed_over(lab, command, flag):
    stderr = lab.outboxd().run(command, flag, SECRET, f"{flag}=other", code=2).stderr
    assert f"{flag} is given twice" in stderr and SECRET not in stderr
