import pytest

from crawler.web.scope import Rules, Scope, domain_of, host_key, root_of, site_names
from crawler.web.urls import split


class Roots:
    def __init__(self, *seeds):
        self.roots = [root_of(seed) for seed in seeds]

    def has_host(self, host):
        return any(root.host == host for root in self.roots)

    def has_prefix(self, host, prefixes):
        return any(root.host == host and root.prefix in prefixes for root in self.roots)

    def has_domain(self, domain):
        return any(root.domain == domain for root in self.roots)


@pytest.mark.parametrize(
    ("rules", "url", "rule"),
    [
        ({}, "https://www.example.co.uk/", None),
        ({}, "http://example.co.uk:8080/", "scope"),
        ({}, "http://example.co.uk.other.test/", "scope"),
        ({}, "http://example.co.uk/a/b/a/b/a/b/a/b", "repeating_path"),
        ({"scope": "prefix"}, "http://example.co.uk/docs", None),
        ({"scope": "prefix"}, "http://example.co.uk/docs-old/", "scope"),
        ({"scope": "prefix"}, "http://example.co.uk/?to=/docs/", "scope"),
        ({"scope": "domain"}, "http://a.b.example.co.uk:81/", None),
        ({"scope": "domain"}, "http://other.co.uk/", "scope"),
        ({"scope": "web", "allow": "x"}, "http://b.test/", "allow"),
        ({"scope": "web", "allow": "x", "deny": "y"}, "http://b.test/xy", "deny"),
    ],
)
def test_the_rule_that_decides(rules, url, rule):
    scope = Scope(Rules(**rules), Roots("http://example.co.uk/docs/index.html?from=/a/b"))
    assert scope.refusal(url, *split(url)) == rule


@pytest.mark.parametrize(
    ("site", "domain"),
    [
        ("http://a.b.github.io", "b.github.io"),
        ("http://wiki.corp.unlisted", "corp.unlisted"),
        ("http://intranet:81", "intranet"),
        ("http://192.0.2.1", "192.0.2.1"),
        ("http://[2001:db8::1]:81", "2001:db8::1"),
    ],
)
def test_domains(site, domain):
    assert domain_of(site) == domain


def test_twins_share_a_host_key():
    assert [host_key(name) for name in set(site_names("a.test:81"))] == ["a.test:81"] * 4
