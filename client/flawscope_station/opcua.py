"""An OPC UA server with the types of the Machine Vision companion (OPC 40100-1): its endpoint and its security."""

import gzip
import hmac
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib import resources
from typing import Any

from asyncua import Server, ua
from asyncua.crypto.permission_rules import User, UserRole
from cryptography import x509

from flawscope_client.common.tokens import read_token
from flawscope_station.errors import StationError
from flawscope_station.settings import OpcUa
from flawscope_station.station import Station
from flawscope_station.vision_system import VisionSystem

_NODE_SET = "Opc.Ua.MachineVision.NodeSet2.xml.gz"  # the OPC Foundation's, under the MIT licence that it carries
_ENCRYPTED = [
    ua.SecurityPolicyType.Basic256Sha256_SignAndEncrypt,
    ua.SecurityPolicyType.Aes256Sha256RsaPss_SignAndEncrypt,
]


class _Users:
    """The library's own would let anyone who calls himself "admin" change the address space."""

    def __init__(self, settings: OpcUa) -> None:
        self._wanted = settings.password_file and f"{settings.user}\0{read_token(settings.password_file)}".encode()

    def get_user(self, iserver: Any, username: str | None, password: str | None, certificate: Any) -> User | None:
        known = not self._wanted or hmac.compare_digest(f"{username or ''}\0{password or ''}".encode(), self._wanted)
        return User(UserRole.User) if known else None


async def secured(settings: OpcUa) -> Server:
    server, uri = Server(user_manager=_Users(settings)), "urn:flawscope:station"
    await server.init()
    server.set_server_name("Flawscope station")
    server.set_endpoint(f"opc.tcp://{f'[{settings.host}]' if ':' in settings.host else settings.host}:{settings.port}")
    server.set_security_policy(_ENCRYPTED if settings.certificate else [ua.SecurityPolicyType.NoSecurity])
    server.set_identity_tokens([ua.UserNameIdentityToken if settings.certificate else ua.AnonymousIdentityToken])
    if settings.certificate and settings.key:
        try:
            await server.load_certificate(settings.certificate, "pem")
            await server.load_private_key(settings.key, format="pem")
            certificate: Any = server.iserver.certificate
            names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
            uri = names.get_values_for_type(x509.UniformResourceIdentifier)[0]  # Clients hold the server to it.
        except (ValueError, TypeError, IndexError, x509.ExtensionNotFound):
            raise StationError(
                f"{settings.certificate} and {settings.key} cannot be used. Give an RSA key and its certificate as "
                "PEM, with a URI among the certificate's alternative names."
            ) from None
    await server.set_application_uri(uri)
    return server


@asynccontextmanager
async def serving(settings: OpcUa, station: Station) -> AsyncIterator[None]:
    server = await secured(settings)
    await server.import_xml_string(gzip.decompress((resources.files(__package__) / _NODE_SET).read_bytes()).decode())
    await VisionSystem(server, station).build()
    async with server:
        yield
