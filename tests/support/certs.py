"""A throwaway certificate authority, made with the openssl program."""

import secrets
import ssl
from pathlib import Path
from typing import NamedTuple, Optional

from .system import run

_NEW_KEY = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes", "-days", "2"]


class Identity(NamedTuple):
    cert: Path
    key: Path


class Certs:
    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.ca = directory / "ca.crt"
        self._ca_key = directory / "ca.key"
        run(["openssl", "req", "-x509", *_NEW_KEY, "-subj", f"/CN=test authority {secrets.token_hex(4)}",
             "-addext", "keyUsage=critical,keyCertSign",  # Python 3.13 trusts no authority without it
             "-keyout", self._ca_key, "-out", self.ca])

    def issue(self, common_name: str = "localhost", names: str = "DNS:localhost,IP:127.0.0.1") -> Identity:
        """A certificate for a server or a client. `names` is its subjectAltName."""
        stem = self.directory / secrets.token_hex(4)
        identity = Identity(stem.with_suffix(".crt"), stem.with_suffix(".key"))
        run(["openssl", "req", "-x509", *_NEW_KEY, "-subj", f"/CN={common_name}", "-CA", self.ca,
             "-CAkey", self._ca_key, "-addext", "basicConstraints=critical,CA:FALSE",
             "-addext", f"subjectAltName={names}", "-keyout", identity.key, "-out", identity.cert])
        return identity

    def client_context(self, identity: Optional[Identity] = None) -> ssl.SSLContext:
        """For the tests' own client: trusts this authority under any host name, so that it can reach a server
        whose certificate is wrong on purpose."""
        context = ssl.create_default_context(cafile=self.ca)
        context.check_hostname = False
        if identity:
            context.load_cert_chain(identity.cert, identity.key)
        return context
