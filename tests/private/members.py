"""A site for members, which forgets its sessions when it is told to."""

import html
import itertools
from http.cookies import SimpleCookie
from urllib.parse import parse_qsl, quote

from tests.support import Reply, page
from tests.support.replies import redirect

PASSWORD = "s3cret/&<päss>"
SIGN_OUTS = ["/logout", "/leave?t=1", "/icon", "/index.php?do=SignOff"]
_MENU = (
    '<a href="/logout"></a><a href="/leave?t=1"><b>Déconnexion</b> (Ann)</a>'
    '<a href="/icon" title="退出登录"></a>'
    '<a href="/bye">Until next time</a><form method="post" action="/delete"><input name="all"></form>'
)
_FORM = """<title>Welcome</title>
<form action="/register" method="post"><input name="who"><input type="password" name="pw">
<input type="password" name="again"></form>
<form action="/session" method="post"><input type="hidden" name="csrf" value="{}"><input name="who">
<input type="password" name="pw"><button name="go" value="1">Enter</button></form>"""
_numbers = itertools.count()


class Members:
    """`stranger` is how it answers someone who is not signed in. Sessions end at the pages in `lapse_at`."""

    def __init__(self, serve, stranger="redirect", lapse_at=(), menu=True, pages=6, **options):
        self.site = serve(default=self._answer, **options)
        self.site.routes["/sitemap.xml"] = self._answer
        self.stranger, self.lapse_at, self.menu = stranger, set(lapse_at), _MENU * menu
        self.articles = [f"/{number}" for number in range(pages)]
        self.extra, self.unlinked = {}, {}  # more answers for members; the home page links to the first
        self.sessions, self.issued = set(), []
        self.password = PASSWORD
        self.lapse_in = 0  # requests for articles

    @property
    def posts(self):
        return [request.path for request in self.site.log if request.method == "POST"]

    def table(self, variable="PASSWORD"):
        fields = f'{{ user = "ann", password = "${{{variable}}}" }}'
        return f'[sites."{self.site.host}"]\nlogin = {{ url = "{self.site.url}/enter", fields = {fields} }}\n'

    def open_session(self):
        self.issued.append(session := f"5e55{next(_numbers):020x}")
        self.sessions.add(session)
        return session

    def _answer(self, request):
        cookies = {name: one.value for name, one in SimpleCookie(request.headers["Cookie"] or "").items()}
        path = request.path
        if path.startswith("/enter"):
            token = f"70c{next(_numbers):020x}"
            return Reply(_FORM.format(token), headers={"Set-Cookie": f"csrftoken={token}; Path=/"})
        if path == "/session":
            wanted = {"csrf": cookies.get("csrftoken"), "who": "ann", "pw": self.password, "go": "1"}
            if dict(parse_qsl(request.body.decode())) != wanted:
                return _FORM.format("")
            return redirect("/", 303, {"Set-Cookie": f"id={self.open_session()}; Path=/; HttpOnly"})
        self.lapse_in -= (is_article := path in self.articles)
        if path in self.lapse_at or path in SIGN_OUTS or (is_article and not self.lapse_in):
            self.lapse_at.discard(path)
            self.sessions.clear()
        return (
            self._for_member(path, cookies["id"])
            if cookies.get("id") in self.sessions
            else self._refuse(path)
        )

    def _for_member(self, path, session):
        if answer := (self.extra | self.unlinked).get(path):
            return answer
        if path == "/robots.txt":
            return Reply("User-agent: *\nDisallow: /enter\n", headers={"Content-Type": "text/plain"})
        if path == "/sitemap.xml":
            return Reply(f"<urlset><url><loc>{self.site.url}/listed</loc></url></urlset>")
        if path == "/bye":
            return redirect(SIGN_OUTS[-1])
        headers = {"Set-Cookie": f"id={session}; Path=/", "X-Session": session}
        if path == "/film":
            return Reply(b"....", headers=headers | {"Content-Type": "video/mp4"})
        if path not in ("/", "/listed", *self.articles):
            return None
        echo = f"{session} {html.escape(self.password)} {quote(self.password)}"
        links = [*self.articles, *self.extra, "/film"] if path == "/" else []
        body = page(*links, text=f"For members: {self.site.url}{path} <!-- {echo} -->{self.menu}")
        return Reply(body, headers=headers)

    def _refuse(self, path):
        return {
            "redirect": redirect(f"/enter?from={path}"),
            "form": _FORM.format(""),
            "script": "<script>location.href = '/enter'</script>",
            "public": page("/enter", text="Please sign in to read on. " * 100),
        }.get(self.stranger) or Reply("No.", status=self.stranger)
