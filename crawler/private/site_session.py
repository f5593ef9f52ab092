"""`SiteSession`: keeps one private site signed in."""

import asyncio
import logging
import math
import time
from enum import Enum, auto

from crawler.frontier.politeness import SUSPENSION_SECONDS
from crawler.private.credentials import Credentials
from crawler.private.reply import Client, SignInError, SiteReply, SiteUnavailableError
from crawler.private.sign_in import SignIn
from crawler.web import walls
from crawler.web.links import parse_page
from crawler.web.outcome import NOT_GET, SIGN_OUT
from crawler.web.sign_out import is_sign_out_url
from crawler.web.text import printable
from crawler.web.urls import split

logger = logging.getLogger(__name__)

_MOST_IDLE_SIGN_INS = 3  # in a row, with no page shown between them
_MOST_PUBLIC_TESTS = 5
_MOST_AVOIDED = 50_000
_LARGEST_STUB = 2000  # bytes of a page that only sends the browser elsewhere


class Sign(Enum):
    """How an answer suggests that the session has lapsed."""

    ASKS = auto()  # a login form, a redirect to one, or a 401
    FORBIDS = auto()  # a 403
    WEAK = auto()  # what a stranger might be shown: a 404, a redirect home, a page without its sign-out link


class Finding(Enum):
    REPEAT = auto()  # there is a new session
    OWN = auto()  # the session is alive, so the answer is the page's own
    UNSURE = auto()


class SiteSession:
    """No answer alone proves a lapse, as a page may be closed to this user or be the login page itself.

    So a suspect answer is checked against a test page: one that was shown in this session. If that is now
    refused too, the session has lapsed. If it is shown, but not to a stranger, the session is alive.
    The password is sent a second time only once the site has shown that it works.

    A failure lasts for the run. With `retry_delay`, for a run that never ends, it lasts that long the first
    time, and from then on as long as the frontier sets the site aside.
    """

    def __init__(self, credentials: Credentials, retry_delay: float | None = None) -> None:
        self.credentials = credentials
        self.number = 0  # of the session; an answer to an earlier one says nothing about this one
        self._retry_delay = retry_delay
        self._failures = 0  # with no page shown between them
        self._failed_until = 0.0  # by the monotonic clock
        self._avoided: dict[str, str] = {}  # rules by masked URL
        login = credentials.options.login
        self._sign_in = SignIn(credentials, login) if login else None
        self._is_due = login is not None
        self._turn = asyncio.Lock()
        self._test_page = ""
        self._test_page_is_private = False
        self._public_tests = 0
        self._has_shown_sign_out = False
        self._is_likely_signed_in = False
        self._pages = 0  # shown in this session
        self._idle_sign_ins = 0
        self._guesses = 0  # sign-ins that were made without proof of a lapse

    def rule_against(self, url: str) -> str | None:
        """The rule under which the URL must not be requested, if any."""
        url = self.credentials.secrets.mask_text(url)
        return self._avoided.get(url) or (SIGN_OUT if is_sign_out_url(url) else None)

    def learn_links(self, reply: SiteReply) -> dict[str, str]:
        """Remember the page's links that must not be followed. Return their rules by masked URL."""
        if len(self._avoided) > _MOST_AVOIDED:  # each page has given its own
            self._avoided.clear()
        found = {self.credentials.secrets.mask_text(url): rule for url, rule in reply.links.avoided.items()}
        self._avoided |= {url: rule for url, rule in found.items() if rule != NOT_GET}
        return found

    async def open(self, client: Client) -> None:
        """Return once a request may be sent, after signing in if that is due. Raises SignInError."""
        async with self._turn:
            self._check_failure()
            if self._is_due:
                await self._renew(client)

    async def start_afresh(self, client: Client) -> bool:
        """Sign in again, if there is a password that is known to work. Return whether that was done."""
        async with self._turn:
            self._check_failure()
            if is_safe := self._password_works() and not self._idle_sign_ins:
                await self._renew(client)
            return is_safe

    def sign_of(self, reply: SiteReply, has_copy: bool = False) -> Sign | None:
        """Read an answer: learn which links to avoid, and say whether it is suspect."""
        if reply.status in (401, 403, 404, 410):
            return {401: Sign.ASKS, 403: Sign.FORBIDS}.get(reply.status, Sign.WEAK)
        if reply.location:
            if self._is_login_url(reply.location):
                return Sign.WEAK if self._is_login_url(reply.url) else Sign.ASKS
            return Sign.WEAK if has_copy or split(reply.location)[1].partition("?")[0] == "/" else None
        if not reply.is_html or reply.status >= 300:
            return None
        self.learn_links(reply)
        if self._shows_sign_out(reply):
            return None
        if self._shows_form(reply):
            return Sign.ASKS
        if self._has_shown_sign_out and any(map(self._is_login_url, reply.links.others)):
            return Sign.WEAK
        if len(reply.body) < _LARGEST_STUB:
            links = parse_page(reply.body, reply.url, reply.content_type, obey=False, scripts=True).links
            return Sign.WEAK if links and all(map(self._is_login_url, links)) else None
        return None

    def note_page(self, url: str, was_refused: bool) -> None:
        """Call this for a page that the current session was shown, and an earlier one perhaps refused."""
        self._pages += 1
        self._idle_sign_ins = self._failures = 0
        if not self._test_page_is_private:
            self._test_page, self._test_page_is_private = url, was_refused
        if was_refused:
            self._guesses = 0

    async def examine(self, client: Client, url: str, sign: Sign, number: int, is_page: bool) -> Finding:
        """Find out what a suspect answer to session `number` means, and sign in again if it has lapsed."""
        async with self._turn:
            self._check_failure()
            if number != self.number:
                return Finding.REPEAT
            alive = await self._is_alive(client, sign)
            if alive:
                return Finding.OWN
            if alive is None:
                if sign is Sign.WEAK or not is_page or self._is_login_url(url):
                    return Finding.UNSURE
                if not self._password_works():
                    if sign is Sign.ASKS and (self._sign_in or not self._pages):
                        raise self._fail(f"{url} asks to sign in, so {self._refusal()}")
                    return Finding.UNSURE
                # Pages that are closed to this user must not each cost a sign-in.
                if self._pages < 4**self._guesses - 1:
                    return Finding.UNSURE
                self._guesses += 1
            elif self._sign_in and not self._password_works():
                if not self._pages:  # the test page is only what the form led to
                    raise self._fail(f"{url} is not shown, so {self._refusal()}")
                self._sign_in.has_worked = True
            logger.info("The session at %s has lapsed", self.credentials.host)
            await self._renew(client)
            return Finding.REPEAT

    async def _is_alive(self, client: Client, sign: Sign) -> bool | None:
        """Whether the session is valid; None if no private page is known to test it with."""
        options, test_page = self.credentials.options, self._test_page
        can_lapse_quietly = options.login or options.cookies
        is_hopeless = self._public_tests >= _MOST_PUBLIC_TESTS and not self._test_page_is_private
        if not test_page or (sign is Sign.WEAK and (is_hopeless or not can_lapse_quietly)):
            return None
        if self.sign_of(await client.get(test_page), has_copy=True):
            return False
        if not self._test_page_is_private:
            if not self.sign_of(await client.get(test_page, anonymous=True), has_copy=True):
                self._public_tests += 1
                return None
            self._test_page, self._test_page_is_private = test_page, True
            if self._sign_in:
                self._sign_in.has_worked = True
        return True

    async def _renew(self, client: Client) -> None:
        if not self._sign_in:
            raise self._fail(f"its pages are no longer shown, so {self._refusal()}")
        if self._idle_sign_ins >= _MOST_IDLE_SIGN_INS:
            raise self._fail("it ends each session before it has shown a page")
        self.number += 1
        self._is_due, self._pages, self._test_page, self._test_page_is_private = True, 0, "", False
        try:
            found = await self._sign_in.run(client)
        except SignInError as error:
            raise self._fail(str(error)) from None
        self._is_due, self._is_likely_signed_in = False, found.likely
        self._idle_sign_ins += 1
        if not self.sign_of(found.landing) and found.is_page and found.landing.status == 200:
            self._test_page = found.landing.url
        logger.info("Signed in to %s", self.credentials.host)

    def _password_works(self) -> bool:
        if not self._sign_in:
            return False
        self._sign_in.has_worked |= self._is_likely_signed_in and self._pages > 0
        return self._sign_in.has_worked

    def _shows_sign_out(self, reply: SiteReply) -> bool:
        """Whether the page's links show that the user is signed in."""
        site = split(reply.url)[0]
        tells = not (self._sign_in and self._sign_in.always_shows_sign_out)
        shown = tells and any(url.startswith(f"{site}/") for url in reply.links.sign_outs)
        self._has_shown_sign_out |= shown
        if shown and self._sign_in:
            self._sign_in.has_worked = True
        return shown

    def _shows_form(self, reply: SiteReply) -> bool:
        if self._sign_in:
            return self._sign_in.shows_form(reply)
        return walls.is_sign_in_page(reply.body, reply.content_type)

    def _is_login_url(self, url: str) -> bool:
        return walls.is_sign_in_url(url) or (self._sign_in is not None and self._sign_in.is_login_url(url))

    def _refusal(self) -> str:
        if self._sign_in:
            return "the user name and password were not accepted"
        return f"the {'cookies' if self.credentials.options.cookies else 'headers'} are wrong or have expired"

    def _check_failure(self) -> None:
        if time.monotonic() < self._failed_until:
            raise self._error()

    def _fail(self, why: str) -> Exception:
        self._failures += 1
        is_unproved = self._sign_in and self._sign_in.was_sent and not self._sign_in.has_worked
        if self._retry_delay is None or is_unproved:
            pause, plan = math.inf, "The site is left alone in this run"
        else:
            pause = self._retry_delay if self._failures == 1 else SUSPENSION_SECONDS / 2
            plan = "It is tried again later"
            self._is_due, self._idle_sign_ins = self._sign_in is not None, _MOST_IDLE_SIGN_INS - 1
        self._failed_until = time.monotonic() + pause
        why = printable(self.credentials.secrets.mask_text(why))
        logger.error("Cannot sign in to %s: %s. %s.", self.credentials.host, why, plan)
        return self._error()

    def _error(self) -> Exception:
        if self._failures == 1 and self._failed_until < math.inf:
            return SiteUnavailableError("sign_in_refused")
        return SignInError()
