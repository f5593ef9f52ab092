"""A certificate authority for test sites. Nothing trusts it unless told to."""

import ssl

import trustme


class Authority:
    def __init__(self, directory):
        self._ca = trustme.CA()
        self.path = directory / "ca.pem"
        self._ca.cert_pem.write_to_path(self.path)
        self.env = {"SSL_CERT_FILE": str(self.path)}

    def files(self, name):
        """A server's certificate and key, in one file."""
        path = self.path.with_name(f"{name}.pem")
        self._ca.issue_cert(name).private_key_and_cert_chain_pem.write_to_path(path)
        return path

    def context(self, *names, **options):
        """A server's context; `options` go to trustme, such as `not_after` for an expired one."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._ca.issue_cert(*names, **options).configure_cert(context)
        return context
