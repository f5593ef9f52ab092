"""Errors meant for a person: each is shown as one line and sets the exit status."""


class OpicError(Exception):
    """The work failed."""

    exit_status = 1


class UsageError(OpicError):
    """An argument, setting or input file is wrong."""

    exit_status = 2


class CrawlFailedError(OpicError):
    """A run ended with the verdict "Failed"."""


class StoreError(OpicError):
    """The store cannot be used: it is locked, full, damaged or too new."""


class StoreLockedError(StoreError):
    """Another process is writing to the store."""


class StoreDamagedError(StoreError):
    """A checksum or an invariant does not hold."""

    def __init__(self, what: str) -> None:
        super().__init__(f"the store is damaged: {what}; run `opic verify --repair`")
        self.what = what
