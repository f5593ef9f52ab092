"""Sites that keep the language in the session, where a link switches it without setting a cookie."""

import gzip
import itertools

from tests.private.members import PASSWORD, Members
from tests.private.test_credentials import crawl
from tests.private.test_signing_in import bodies
from tests.support import Reply, page
from tests.support.replies import redirect

LESSONS = [f"/{number}" for number in range(1, 7)]


class School:
    """Lessons in a row. `switches` gives each link's language; they are on the second lesson and later."""

    def __init__(self, switches, in_header=False, redirects=True):
        self.switches, self.in_header, self.redirects = switches, in_header, redirects
        self.languages = {}  # by session

    def answer(self, request, session):
        path = request.path
        if path in self.switches:
            self.languages[session] = self.switches[path]
            if self.redirects:
                return redirect("/")
        language = "fr" if path == "/carte" else self.languages.get(session, "en")
        number = int(path[1:]) if path in LESSONS else 0
        links = [*(self.switches if number > 1 else ["/carte"]), *LESSONS[number : number + 1]]
        body = page(*links, text=f"Lesson {path} of {request.headers['Host']} in [{language}].")
        if self.in_header:
            return Reply(body, headers={"Content-Language": language})
        body = body.replace("<html>", f'<html class=x lang="{language}-XY">')
        return Reply(gzip.compress(body.encode()), headers={"Content-Encoding": "gzip"})

    def public(self, serve, robots=None):
        numbers = itertools.count()

        def answer(request):
            if session := request.headers["Cookie"]:
                return self.answer(request, session)
            return redirect(request.path, headers={"Set-Cookie": f"sid=5e55{next(numbers)}; Path=/"})

        return serve({"/robots.txt": robots, "/sitemap.xml": None}, default=answer)

    def private(self, serve):
        members = Members(serve)

        def answer(request):
            session = (request.headers["Cookie"] or "").partition("id=")[2][:24]
            return self.answer(request, session) if session in members.sessions else redirect("/enter")

        members.site.routes |= dict.fromkeys(["/", "/carte", *LESSONS, *self.switches], answer)
        return members


def languages(opic, sites, paths=LESSONS):
    stored = bodies(opic)
    return [{stored[site.url + path].split("[")[1][:2] for path in paths} for site in sites]


def test_a_public_sites_pages_stay_in_their_language(opic, serve):
    back = {"/lang/en?to=1": "en", "/lang/de?to=2": "de", "/lang/es?to=3": "es"}
    rules = Reply("User-agent: *\nDisallow: /lang/en", headers={"Content-Type": "text/plain"})
    sites = [
        School({"/deutsch": "de", "/2/7": "es"}).public(serve),
        School({"/deutsch": "de"}, in_header=True).public(serve),
        School({"/?hl=de": "de"}, redirects=False).public(serve),
        School({"/deutsch": "de"}, redirects=False).public(serve),
        School(back).public(serve),
        School(back).public(serve, rules),
        School({"/denied/en": "en", "/denied/de": "de"}).public(serve),
        School({"/moved": "en"}).public(serve),
    ]
    chosen = School({"/start": "de", "/lang/es": "es", "/lang/de": "de"}).public(serve)
    opic.crawl([*(site.url for site in sites), f"{chosen.url}/start"], deny="/denied/en")
    assert languages(opic, [*sites, chosen]) == [{"en"}] * len(sites) + [{"de"}]
    assert languages(opic, sites, ["/carte"]) == [{"fr"}] * len(sites)
    assert "/lang/en?to=1" not in sites[5].paths and "/denied/en" not in sites[6].paths
    assert len({request.headers["Cookie"] for request in sites[-1].log} - {None}) == 1


def test_a_signed_in_crawl_switches_back_or_signs_in_again_or_says_so(opic, serve):
    back = School({"/lang/en": "en", "/lang/de": "de"}).private(serve)
    again, stuck = (School({"/deutsch": "de"}).private(serve) for _ in range(2))
    sites = [members.site for members in (back, again, stuck)]
    cookie = f'[sites."{stuck.site.host}"]\nheaders = {{ Cookie = "id={stuck.open_session()}" }}'
    text = f"seeds = {[site.url for site in sites]}\n{back.table()}{again.table()}{cookie}"
    said = crawl(opic, text, env={"PASSWORD": PASSWORD}).stderr
    assert languages(opic, sites[:2]) == [{"en"}] * 2
    assert (len(back.posts), len(again.posts)) == (1, 2)
    assert said.count("cannot be switched back") == 1 and f"{stuck.site.url}/deutsch" in said
    assert "de" in languages(opic, sites[2:])[0]  # the pages are stored all the same
