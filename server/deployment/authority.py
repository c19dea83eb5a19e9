"""A study's keys and certificates."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from fedcwan.common.deployment.kits import Address, ServerKit, SiteKit
from fedcwan.common.study import Study

# Lets a site whose clock is slow get far enough to be told so.
_BACKDATING = timedelta(days=2)
_PEM = serialization.Encoding.PEM


def found_study(study: Study, addresses: Sequence[Address], days: float) -> ServerKit:
    """The authority signs one certificate. Its key is then forgotten, so nobody can sign another."""
    authority_key, server_key = _new_key(), _new_key()
    now = datetime.now(UTC)

    def name(role: str) -> x509.Name:
        return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, f"fedcwan {role} {study.id}")])

    def certify(role: str, key: ec.EllipticCurvePrivateKey, *extensions: x509.ExtensionType) -> str:
        is_authority = key is authority_key
        usage = x509.KeyUsage(
            digital_signature=not is_authority,
            key_cert_sign=is_authority,
            crl_sign=is_authority,
            content_commitment=False,
            key_encipherment=False,
            data_encipherment=False,
            key_agreement=False,
            encipher_only=False,
            decipher_only=False,
        )
        builder = (
            x509.CertificateBuilder()
            .subject_name(name(role))
            .issuer_name(name("authority"))
            .public_key(key.public_key())
            .serial_number(x509.random_serial_number())
            .not_valid_before(now - _BACKDATING)
            .not_valid_after(now + timedelta(days=days))
            .add_extension(x509.BasicConstraints(is_authority, 0 if is_authority else None), critical=True)
            .add_extension(usage, critical=True)
        )
        for extension in (
            x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(authority_key.public_key()),
            *extensions,
        ):
            builder = builder.add_extension(extension, critical=False)
        return builder.sign(authority_key, hashes.SHA256()).public_bytes(_PEM).decode()

    hosts = dict.fromkeys(x509.IPAddress(a.ip) if a.ip else x509.DNSName(a.host) for a in addresses)
    purposes = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH])
    return ServerKit(
        study=study,
        addresses=tuple(addresses),
        authority=certify("authority", authority_key),
        certificate=certify("server", server_key, x509.SubjectAlternativeName(hosts), purposes),
        private_key=private_pem(server_key).decode(),
    )


def enrol(server: ServerKit, name: str) -> tuple[ServerKit, SiteKit]:
    """The server keeps only the public half of a site's key."""
    key = _new_key()
    public = key.public_key().public_bytes(_PEM, serialization.PublicFormat.SubjectPublicKeyInfo)
    site = SiteKit(
        study=server.study,
        addresses=server.addresses,
        authority=server.authority,
        private_key=private_pem(key).decode(),
        name=name,
    )
    return server.model_copy(update={"sites": server.sites | {name: public.decode()}}), site


def revoke(server: ServerKit, name: str) -> ServerKit:
    others = {other: key for other, key in server.sites.items() if other != name}
    return server.model_copy(update={"sites": others, "revoked": (*server.revoked, server.sites[name])})


def expiry_of(server: ServerKit) -> datetime:
    return x509.load_pem_x509_certificate(server.certificate.encode()).not_valid_after_utc


def private_pem(key: ec.EllipticCurvePrivateKey, password: bytes | None = None) -> bytes:
    cipher = serialization.BestAvailableEncryption(password) if password else serialization.NoEncryption()
    return key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, cipher)


def _new_key() -> ec.EllipticCurvePrivateKey:
    return ec.generate_private_key(ec.SECP256R1())
