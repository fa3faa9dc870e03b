"""A throwaway certificate authority."""

import datetime
import ipaddress
import ssl
from collections.abc import Sequence
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.x509.oid import NameOID

Key = ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey


def new_key(kind: str = "ec") -> Key:
    return rsa.generate_private_key(65537, 2048) if kind == "rsa" else ec.generate_private_key(ec.SECP256R1())


def write_key(path: Path, key: Key) -> Path:
    """Writes SEC1 or PKCS #1, as RKE2 and kubeadm do."""
    form = serialization.PrivateFormat.TraditionalOpenSSL
    path.write_bytes(key.private_bytes(serialization.Encoding.PEM, form, serialization.NoEncryption()))
    return path


def subject(name: str, groups: Sequence[str] = ()) -> x509.Name:
    organisations = [x509.NameAttribute(NameOID.ORGANIZATION_NAME, group) for group in groups]
    return x509.Name([*organisations, x509.NameAttribute(NameOID.COMMON_NAME, name)])


def alternative_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


class Authority:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._key = new_key()
        self._name = subject(path.stem)
        builder = self._builder(self._name, self._key, days=30)
        self._sign(builder.add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=True), path)

    def issue(
        self, path: Path, name: x509.Name, hosts: Sequence[str] = (), key_kind: str = "ec", days: int = 30
    ) -> tuple[Path, Path]:
        """Writes a certificate at `path` and its key beside it. With negative `days` it has expired."""
        key = new_key(key_kind)
        builder = self._builder(name, key, days)
        if hosts:
            builder = builder.add_extension(x509.SubjectAlternativeName(map(alternative_name, hosts)), critical=False)
        self._sign(builder, path)
        return path, write_key(path.with_suffix(".key"), key)

    def client_context(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_verify_locations(self.path)
        return context

    def _builder(self, name: x509.Name, key: Key, days: int) -> x509.CertificateBuilder:
        now = datetime.datetime.now(datetime.UTC)
        return x509.CertificateBuilder(
            issuer_name=self._name,
            subject_name=name,
            public_key=key.public_key(),
            serial_number=x509.random_serial_number(),
            not_valid_before=now - datetime.timedelta(days=365),
            not_valid_after=now + datetime.timedelta(days=days),
        )

    def _sign(self, builder: x509.CertificateBuilder, path: Path) -> None:
        path.write_bytes(builder.sign(self._key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM))
