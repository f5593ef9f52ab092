"""Signing in through a site's login form."""

from dataclasses import dataclass

from crawler.config.credentials import Login
from crawler.private.credentials import Credentials
from crawler.private.reply import Client, SignInError, SiteReply, SiteUnavailableError
from crawler.web.login_form import LoginForm, find_login_form, password_forms
from crawler.web.scope import without_port
from crawler.web.urls import split
from crawler.web.walls import is_sign_in_url

_MOST_REDIRECTS = 10


@dataclass
class SignedIn:
    """What signing in has shown of the site."""

    landing: SiteReply  # the last answer
    is_page: bool  # that answer came to a GET, so it can be asked for again
    likely: bool  # the form answered as forms do on success: with a cookie and a redirect


class SignIn:
    """The password goes only to the site, to the host of the login's URL, and to its `form_host`."""

    def __init__(self, credentials: Credentials, login: Login) -> None:
        self._credentials = credentials
        self._login = login
        self._hosts = {credentials.host, split(login.url)[0].partition("://")[2], login.form_host}
        self._form: LoginForm | None = None
        self.always_shows_sign_out = False  # even the login page has such a link
        self.has_worked = False
        self.was_sent = False

    async def run(self, client: Client) -> SignedIn:
        self._credentials.reset_cookies()
        page = await self._follow(client, await client.get(self._login.url))
        if page.location:
            raise SignInError(f"{self._login.url} redirects to {self._not_allowed(page.location)}")
        if not (form := find_login_form(page.body, page.content_type, page.url, self._login.fields)):
            if self._credentials.options.cookies and page.status == 200 and page.links.sign_outs:
                return SignedIn(page, True, True)  # the saved cookies are enough
            found = "has no form with a password field" if page.status == 200 else f"answers {page.status}"
            advice = "; if a script draws the form, use `cookies`" * (page.status == 200)
            raise SignInError(f"{self._login.url} {found}{advice}")
        self._form, self.always_shows_sign_out = form, bool(page.links.sign_outs)
        try:
            return await self._submit(client, page, form)
        except SiteUnavailableError as error:
            if self.has_worked:
                raise
            raise SignInError(f"the form got no clear answer ({error}), and is not sent again") from None

    def shows_form(self, reply: SiteReply) -> bool:
        """Whether the page has the form that was used, or one with the same fields."""
        used = self._form
        return used is not None and any(
            form.passwords == used.passwords and (used.user is None or used.user in form.names)
            for form in (password_forms(reply.body, reply.content_type, reply.url) if reply.is_html else ())
        )

    def is_login_url(self, url: str) -> bool:
        """Whether it is the login's URL, perhaps with more parameters, or lies on the login's own host."""
        (site, path), (own_site, own_path) = split(url), split(self._login.url)
        host = site.partition("://")[2]
        if host in self._hosts and self._credentials.host not in (host, without_port(host)):
            return True
        (folder, _, query), (own_folder, _, own_query) = path.partition("?"), own_path.partition("?")
        same = site == own_site and folder == own_folder and own_path != "/"
        return same and {*own_query.split("&")} <= {"", *query.split("&")}

    async def _submit(self, client: Client, page: SiteReply, form: LoginForm) -> SignedIn:
        if form.action is None:
            raise SignInError(f"the form at {self._login.url} is sent by a script; use `cookies`")
        if not self._allows(form.action, page.url):
            raise SignInError(f"the form at {self._login.url} posts to {self._not_allowed(form.action)}")
        try:
            body = form.fill(self._login.fields)
        except ValueError as error:
            raise SignInError(f"{self._login.url}: {error}") from None
        for name in self._login.fields.keys() & set(form.passwords):
            self._credentials.secrets.add(name, self._login.fields[name])
        headers = {"Referer": page.url, "Origin": split(page.url)[0], "Content-Type": form.content_type}
        self.was_sent = True
        answer = await client.post(form.action, body, headers)
        if answer.status in (307, 308) and answer.location and self._allows(answer.location, answer.url):
            answer = await client.post(answer.location, body, headers)
        landing = await self._follow(client, answer)
        signed_in = SignedIn(landing, landing is not answer, bool(answer.location) and answer.sets_cookie)
        if self._is_refusal(answer, landing, signed_in.likely):
            raise SignInError(f"the form at {self._login.url} did not accept the user name and password")
        if answer.status >= 400:
            raise SignInError(f"the form at {self._login.url} was answered with {answer.status}")
        return signed_in

    def _is_refusal(self, answer: SiteReply, landing: SiteReply, likely: bool) -> bool:
        if landing.links.sign_outs and not self.always_shows_sign_out:
            return False
        if 401 in (answer.status, landing.status) or self.shows_form(landing):
            return True
        offers_another_try = any(
            self.is_login_url(url) or is_sign_in_url(url) for url in landing.links.others
        )
        return offers_another_try and not answer.sets_cookie and not landing.links.sign_outs and not likely

    async def _follow(self, client: Client, reply: SiteReply) -> SiteReply:
        """The end of the redirects, or the first that leads to a host which has no part in signing in."""
        for _ in range(_MOST_REDIRECTS):
            if not reply.location or not self._allows(reply.location, reply.url):
                return reply
            reply = await client.get(reply.location)
        raise SignInError(f"signing in at {self._login.url} redirects in a loop")

    def _allows(self, url: str, source: str) -> bool:
        site = split(url)[0]
        host = site.partition("://")[2]
        if self._hosts.isdisjoint((host, without_port(host))):
            return False
        return site.startswith("https:") or (
            source.startswith("http:") and self._login.url.startswith("http:")
        )

    def _not_allowed(self, url: str) -> str:
        site = split(url)[0]
        host = site.partition("://")[2]
        if self._hosts.isdisjoint((host, without_port(host))):
            return f'another host; if it may be given the password, add form_host = "{host}" to `login`'
        return f"{site}, and a password is never sent from https down to http"
