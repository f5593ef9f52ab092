"""A threaded TCP server on loopback that can really be stopped, and started again on its port."""

import contextlib
import itertools
import os
import socket
import threading

from practice.loopback import bind, nth_address

_numbers = itertools.count()


def fresh_address():
    # A block per process keeps parallel tests off the port of a stopped site.
    return nth_address(next(_numbers), block=20 + os.getpid() % 200)


class Server:
    def __init__(self, address=None, port=0, context=None):
        self.address = address or fresh_address()
        self.port = port
        self.connections = 0  # accepted so far, even those that sent nothing
        self._context = context
        self._listener = None
        self._open = set()

    def handle(self, connection):
        raise NotImplementedError

    def start(self):
        self._listener = bind(self.address, self.port)
        self._listener.listen(512)
        self.port = self._listener.getsockname()[1]
        self.stopped = threading.Event()
        self._thread = threading.Thread(target=self._accept, daemon=True)
        self._thread.start()
        return self

    def stop(self):
        """Refuse new connections and cut the open ones."""
        if self._listener is None:
            return
        self.stopped.set()
        # Closing a socket does not wake a thread that is waiting in accept().
        with contextlib.suppress(OSError):
            socket.create_connection((self.address, self.port), timeout=5).close()
        self._thread.join()
        self._listener.close()
        self._listener = None
        for connection in list(self._open):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def __enter__(self):
        return self.start()

    def __exit__(self, *error):
        self.stop()

    def _accept(self):
        while True:
            connection, _ = self._listener.accept()
            if self.stopped.is_set():
                connection.close()
                return
            self.connections += 1
            try:
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                if self._context:
                    connection = self._context.wrap_socket(
                        connection, server_side=True, do_handshake_on_connect=False
                    )
            except OSError:
                connection.close()
                continue
            self._open.add(connection)
            threading.Thread(target=self._run, args=(connection,), daemon=True).start()

    def _run(self, connection):
        # Clients hang up, are killed and refuse certificates: that is what the tests are about.
        with connection, contextlib.suppress(OSError):
            self.handle(connection)
        self._open.discard(connection)
