"""A forward proxy that speaks HTTP and SOCKS5, and takes every name to mean this machine."""

import asyncio
import contextlib
import datetime
import ipaddress
import re
import ssl

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec


class ForwardProxy:
    def __init__(self):
        self.hosts, self.heads, self.refusal = [], [], None
        self._tasks = set()

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        self.address = f"127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        return self

    async def __aexit__(self, *_):
        self._server.close()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks)

    async def _serve(self, reader, writer):
        self._tasks.add(asyncio.current_task())
        with contextlib.suppress(OSError, EOFError, asyncio.CancelledError), contextlib.closing(writer):
            first = await reader.readexactly(1)
            host, port, opening = await (
                _socks(reader, writer) if first == b"\5" else self._http(first, reader, writer)
            )
            self.hosts.append(host)
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
            with contextlib.closing(far_writer):
                far_writer.write(opening)
                await asyncio.gather(_copy(reader, far_writer), _copy(far_reader, writer))

    async def _http(self, first, reader, writer):
        self.heads.append(head := first + await reader.readuntil(b"\r\n\r\n"))
        if self.refusal:
            writer.write(self.refusal)
            raise EOFError
        method, host, port = re.match(rb"(\w+) (?:\w+://)?([^:/]+):(\d+)", head).groups()
        if method == b"CONNECT":
            writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        return host.decode(), int(port), b"" if method == b"CONNECT" else head


async def _socks(reader, writer):
    await reader.readexactly((await reader.readexactly(1))[0])
    writer.write(b"\5\0")
    if (await reader.readexactly(4))[3] == 3:
        host = (await reader.readexactly((await reader.readexactly(1))[0])).decode()
    else:
        host = str(ipaddress.ip_address(await reader.readexactly(4)))
    port = int.from_bytes(await reader.readexactly(2))
    writer.write(b"\5\0\0\1" + bytes(6))
    return host, port, b""


async def _copy(reader, writer):
    with contextlib.closing(writer):
        while chunk := await reader.read(65_536):
            writer.write(chunk)


def certified(name, path):
    """A server's TLS context for `name`. The certificate that vouches for it is written to `path`."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    subject, hour = x509.Name.from_rfc4514_string(f"CN={name}"), datetime.timedelta(hours=1)
    draft = x509.CertificateBuilder(subject, subject, key.public_key(), 1, now - hour, now + hour)
    draft = draft.add_extension(x509.SubjectAlternativeName([x509.DNSName(name)]), critical=False)
    pem, key_path = serialization.Encoding.PEM, path.with_suffix(".key")
    path.write_bytes(draft.sign(key, hashes.SHA256()).public_bytes(pem))
    key_path.write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(path, key_path)
    return context
