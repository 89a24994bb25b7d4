"""A throwaway certificate authority, and a TLS front for any loopback server."""

import datetime
import ipaddress
import ssl
import tempfile
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import NameOID

from tests.support.proxies import PROXY_ONLY_NAME, Forwarder

NAMES = ("localhost", "127.0.0.1", PROXY_ONLY_NAME)


def _name(common_name):
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])


def _alternative_name(name):
    try:
        return x509.IPAddress(ipaddress.ip_address(name))
    except ValueError:
        return x509.DNSName(name)


class Authority:
    """Give `file` to HERDR_LINK_CA_FILE to trust it."""

    def __init__(self, folder, name="Test Authority"):
        self._folder = Path(tempfile.mkdtemp(dir=folder))
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._name = _name(name)
        usage = x509.KeyUsage(True, False, False, False, False, True, True, False, False)
        self.certificate = self._sign(self._name, self._key, 30, x509.BasicConstraints(True, None), usage)
        self.file = self._folder / "authority.pem"
        self.file.write_bytes(self.certificate.public_bytes(serialization.Encoding.PEM))

    def _sign(self, subject, key, days, *extensions):
        now = datetime.datetime.now(datetime.UTC)
        builder = x509.CertificateBuilder(
            self._name,
            subject,
            key.public_key(),
            x509.random_serial_number(),
            now - datetime.timedelta(days=10),
            now + datetime.timedelta(days=days),
        )
        identifiers = (
            x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()),
        )
        for extension in (*extensions, *identifiers):
            builder = builder.add_extension(extension, critical=isinstance(extension, x509.BasicConstraints))
        return builder.sign(self._key, hashes.SHA256())

    def issue(self, *names, days=30):
        """A PEM file with a server's key and certificate. Negative `days` makes an expired one."""
        key = ec.generate_private_key(ec.SECP256R1())
        alternatives = x509.SubjectAlternativeName(map(_alternative_name, names or NAMES))
        purpose = x509.ExtendedKeyUsage([x509.ExtendedKeyUsageOID.SERVER_AUTH])
        certificate = self._sign(_name("Test Server"), key, days, alternatives, purpose)
        pem = serialization.Encoding.PEM
        path = self._folder / f"{certificate.serial_number}.pem"
        private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        path.write_bytes(private + certificate.public_bytes(pem))
        return path

    def server_context(self, *names, days=30):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.issue(*names, days=days))
        return context

    def client_context(self):
        return ssl.create_default_context(cafile=self.file)


class TlsFront(Forwarder):
    """Ends TLS and forwards to `target_port`, which may be set later. It can be cut like any Forwarder."""

    def __init__(self, authority, target_port=None, *names, days=30):
        super().__init__(target_port, tls=authority.server_context(*names, days=days))
        self.origin = f"https://localhost:{self.port}"
        self.proxy_only_origin = f"https://{PROXY_ONLY_NAME}:{self.port}"
