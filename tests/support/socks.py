"""A SOCKS5 proxy that reaches nothing but loopback."""

import socket
import threading

from practice.loopback import require_loopback
from tests.support.proxy import copy_stream
from tests.support.server import Server


class SocksProxy(Server):
    """It never asks DNS: `hosts` maps names to loopback addresses. It demands `login`, if set."""

    def __init__(self):
        super().__init__()
        self.hosts = {}
        self.login = None
        self.log = []  # each host that it was asked for

    @property
    def host(self):
        return f"{self.address}:{self.port}"

    def handle(self, connection):
        with connection.makefile("rb") as stream:

            def counted():
                return stream.read(stream.read(1)[0])

            if stream.read(1) != b"\x05" or not counted():
                return
            connection.sendall(b"\x05\x02" if self.login else b"\x05\x00")
            if self.login:
                is_right = (
                    stream.read(1) == b"\x01" and (counted().decode(), counted().decode()) == self.login
                )
                connection.sendall(b"\x01\x00" if is_right else b"\x01\x01")
                if not is_right:
                    return
            host = counted().decode() if stream.read(4)[3] == 3 else socket.inet_ntoa(stream.read(4))
            port = int.from_bytes(stream.read(2))
            self.log.append(host)
            with socket.create_connection((require_loopback(self.hosts.get(host, host)), port)) as upstream:
                connection.sendall(b"\x05\x00\x00\x01" + bytes(6))
                threading.Thread(target=copy_stream, args=(upstream.recv, connection), daemon=True).start()
                copy_stream(stream.read1, upstream)
