"""What tests import. The fixtures that start and end these things are in conftest.py."""

from tests.support.product import Result, wait_until
from tests.support.replies import Reply, Request, page, redirect

__all__ = ["Reply", "Request", "Result", "page", "redirect", "wait_until"]
