"""What a deployment asks for holds, whatever a URL from a Secret says and whoever reaches the port."""

import http.client


def test_a_url_can_strengthen_the_tls_mode_but_not_weaken_it(lab):
    env, certs = lab.env(pg=lab.postgres()), lab.certs()

    def status(least, code, variables=None, **parameters):
        return env.run("status", code=code, env={"OUTBOXD_DATABASE_SSLMODE": least, **(variables or {})},
                       database_url=env.url(**parameters)).stderr

    for mode in "disable", "allow", "prefer":
        assert "SSL was required" in status("require", 3, sslmode=mode)
    assert "--database-sslmode must be" in status("prefer", 2)
    assert "service file" in status("require", 2, service="shop")

    env.pg.enable_tls(certs, certs.issue(names="DNS:elsewhere.invalid"))
    status("verify-ca", 0, sslmode="disable", sslrootcert=certs.ca)
    assert "does not match host name" in status("verify-full", 3, sslmode="require", sslrootcert=certs.ca)
    assert "does not match host name" in status("require", 3, sslmode="verify-full", sslrootcert=certs.ca)

    trusted = {"SSL_CERT_FILE": certs.ca}
    assert "does not match host name" in status(None, 3, trusted, sslrootcert="system")
    assert "needs sslmode=verify-full" in status(None, 2, trusted, sslrootcert="system", sslmode="require")
    env.pg.enable_tls(certs)
    status(None, 0, trusted, sslrootcert="system")
    assert "certificate verify failed" in status(None, 3, {"SSL_CERT_FILE": lab.certs().ca}, sslrootcert="system")


def test_a_local_page_is_refused_to_others_who_still_get_the_probes(lab):
    publisher = lab.outboxd().start("--ui-local", listen=True)

    def status(path, source):
        connection = http.client.HTTPConnection("127.0.0.1", publisher.port, timeout=20, source_address=(source, 0))
        connection.request("GET", path)
        with connection.getresponse() as response:
            return response.status

    paths = "/", "/page.json", "/healthz", "/metrics"
    assert [status(path, "127.0.0.1") for path in paths] == [200, 200, 200, 200]
    assert [status(path, "127.0.0.6") for path in paths] == [403, 403, 200, 200]
