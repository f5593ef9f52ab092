"""A programmable DNS server on loopback, over UDP."""

import socket
import threading
import time
from typing import NamedTuple

import dns.exception
import dns.flags
import dns.message
import dns.rcode
import dns.rdatatype
import dns.rrset


class Query(NamedTuple):
    time: float
    name: str
    type: str


class Nameserver:
    """Unknown names get NXDOMAIN. It asks no other server."""

    address = "127.0.0.1"

    def __init__(self):
        self.log = []
        self.negative_ttl = 60
        self._records = {}
        self._failures = {}
        self._stopped = threading.Event()
        self._socket = socket.socket(type=socket.SOCK_DGRAM)
        self._socket.bind((self.address, 0))
        self.port = self._socket.getsockname()[1]
        self.host = f"{self.address}:{self.port}"
        self._thread = threading.Thread(target=self._serve, daemon=True)

    def set(self, name, *addresses, ttl=60):
        """Give a name these A and AAAA records, in place of any it had."""
        self._records[name] = (addresses, ttl)
        self._failures.pop(name, None)

    def remove(self, name):
        del self._records[name]

    def fail(self, name, rcode="SERVFAIL"):
        """Answer with this error, or with None not at all."""
        self._failures[name] = rcode

    def queries(self, name, type="A"):
        return [query for query in self.log if (query.name, query.type) == (name, type)]

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *error):
        self._stopped.set()
        self._socket.sendto(b"wake", (self.address, self.port))
        self._thread.join()
        self._socket.close()

    def _serve(self):
        while not self._stopped.is_set():
            data, client = self._socket.recvfrom(4096)
            try:
                query = dns.message.from_wire(data)
            except dns.exception.DNSException:
                continue
            if (response := self._answer(query)) is not None:
                self._socket.sendto(response.to_wire(), client)

    def _answer(self, query):
        question = query.question[0]
        name = question.name.to_text(omit_final_dot=True).lower()
        kind = dns.rdatatype.to_text(question.rdtype)
        self.log.append(Query(time.time(), name, kind))
        response = dns.message.make_response(query, recursion_available=True)
        response.flags |= dns.flags.AA
        if name in self._failures:
            if self._failures[name] is None:
                return None
            response.set_rcode(dns.rcode.from_text(self._failures[name]))
            return response
        if name not in self._records:
            response.set_rcode(dns.rcode.NXDOMAIN)
        addresses, ttl = self._records.get(name, ((), 0))
        if found := [address for address in addresses if kind == ("AAAA" if ":" in address else "A")]:
            response.answer.append(dns.rrset.from_text(question.name, ttl, "IN", kind, *found))
        else:
            # Resolvers take the lifetime of a "no" from the SOA record.
            soa = f"ns.test. admin.test. 1 60 60 60 {self.negative_ttl}"
            response.authority.append(dns.rrset.from_text(".", self.negative_ttl, "IN", "SOA", soa))
        return response
