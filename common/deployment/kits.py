"""Kits: the one file that each party needs to take part in a study."""

import ipaddress
import os
import re
import ssl
import tempfile
from pathlib import Path
from typing import Annotated, ClassVar, Literal, Self

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.ec import EllipticCurvePrivateKey
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from fedcwan.common.deployment.store import digest_of
from fedcwan.common.errors import InputError
from fedcwan.common.study import Study

FORMAT = 2
MAX_KIT_BYTES = 100_000_000
_ADDRESS = re.compile(r"(?:\[(?P<ipv6>[^]]+)\]|(?P<host>[^:]+))(?::(?P<port>[0-9]{1,5}))?")
_HOST_NAME = re.compile(r"([a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?\.)*(?![0-9]+$)[a-z0-9][a-z0-9-]{0,62}")


class Address(BaseModel):
    model_config = ConfigDict(frozen=True)

    host: str
    port: int

    @classmethod
    def parse(cls, text: str, default_port: int = 0) -> Self:
        # A bare IPv6 address has colons of its own, so it can carry no port.
        bracketed = f"[{text}]" if text.count(":") > 1 and "[" not in text else text
        if parts := _ADDRESS.fullmatch(bracketed.strip().lower()):
            address = cls(host=parts["ipv6"] or parts["host"], port=int(parts["port"] or default_port))
            if 0 < address.port < 2**16 and (address.ip or _HOST_NAME.fullmatch(address.host)):
                return address
        raise InputError(
            f"{text!r} is not an address. Write HOST:PORT, "
            "such as study.example.org:8443, 192.0.2.7:8443 or [2001:db8::7]:8443."
        )

    @property
    def ip(self) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
        try:
            return ipaddress.ip_address(self.host)
        except ValueError:
            return None

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def private_key_from(pem: str) -> EllipticCurvePrivateKey:
    key = load_pem_private_key(pem.encode(), password=None)
    if not isinstance(key, EllipticCurvePrivateKey):
        raise ValueError("The key is not an elliptic-curve key.")
    return key


def _checked_certificate(pem: str) -> str:
    x509.load_der_x509_certificate(ssl.PEM_cert_to_DER_cert(pem))
    return pem


def _checked_key(pem: str) -> str:
    private_key_from(pem)
    return pem


Certificate = Annotated[str, AfterValidator(_checked_certificate)]


class _Envelope(BaseModel):
    format: int
    role: Literal["server", "site"]


class Kit(BaseModel):
    """It cannot hold a site's policy or secret: a field that is not listed here makes it unreadable."""

    model_config = ConfigDict(frozen=True, extra="forbid")
    wanted: ClassVar[str]

    format: int = FORMAT
    role: str
    study: Study
    addresses: tuple[Address, ...] = Field(min_length=1)
    # The only certificate that a site trusts.
    authority: Certificate
    private_key: Annotated[str, AfterValidator(_checked_key)] = Field(repr=False)

    @classmethod
    def load(cls, path: Path) -> Self:
        if not path.is_file():
            raise InputError(f"There is no kit at {path}. Name {cls.wanted}.")
        with path.open("rb") as file:
            text = file.read(MAX_KIT_BYTES)
        try:
            envelope = _Envelope.model_validate_json(text)
            if envelope.format > FORMAT:
                raise InputError(f"{path} is from a newer fedcwan. Upgrade fedcwan.")
            if envelope.role != cls.model_fields["role"].default:
                raise InputError(f"{path} is a {envelope.role}'s kit. Name {cls.wanted}.")
            return cls.model_validate_json(text)
        except ValidationError:
            raise InputError(f"{path} is not a kit, or was changed. Get a fresh copy of it.") from None

    @property
    def fingerprint(self) -> str:
        """The same in all of a study's kits. Read out by phone, it shows that a kit was not swapped."""
        digest = digest_of(self.study.model_dump_json(), self.authority, list(map(str, self.addresses)))
        return "-".join(digest[start : start + 4] for start in range(0, 24, 4))

    def save(self, path: Path) -> None:
        write_private(path, self.model_dump_json(indent=1) + "\n")


class SiteKit(Kit):
    wanted = "the site's own kit, NAME.kit, which `fedcwan init` wrote"

    role: Literal["site"] = "site"
    name: str


class ServerKit(Kit):
    wanted = "the server.kit that `fedcwan init` wrote"

    role: Literal["server"] = "server"
    certificate: Certificate
    # Public keys: by name for the study's sites, and those that were revoked.
    sites: dict[str, str] = {}
    revoked: tuple[str, ...] = ()
    # The options that told `init` what the target's columns mean, as they were typed.
    reading: dict[str, tuple[str, ...]] = {}

    @property
    def secret(self) -> int:
        """For the server's randomness. No site can know it, and it outlasts a crash."""
        return int(digest_of("randomness", self.private_key), 16)


def state_folder(kit: Path) -> Path:
    """Where a party keeps what must outlast a crash, unless it names another place."""
    return kit.with_name(f"{kit.name.removesuffix('.kit')}.state")


def write_private(path: Path, text: str) -> None:
    """The file is its owner's alone from the start, and takes the path only once it is whole."""
    handle, name = tempfile.mkstemp(prefix=".", suffix=".partial", dir=path.parent)
    try:
        with os.fdopen(handle, "w", encoding="utf-8") as file:
            file.write(text)
            file.flush()
            os.fsync(handle)
        Path(name).replace(path)
    finally:
        Path(name).unlink(missing_ok=True)
