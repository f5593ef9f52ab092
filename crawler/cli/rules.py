"""What each rule that keeps a URL out means, and how to lift it."""

from crawler.web.scope import Rules
from crawler.web.urls import MAX_URL_LENGTH

_AS_SEED = "give it as a seed"

# Rule: (what it means, how to lift it). Fields of `Rules` may be named in braces.
_RULES = {
    "scheme": ("only http and https are followed", None),
    "scope": ("it lies outside scope={scope}", f"{_AS_SEED}, or crawl again with a wider -a scope="),
    "allow": ("it does not match allow={allow}", "crawl again with an -a allow= that matches it"),
    "deny": ("it matches deny={deny}", "crawl again with an -a deny= that does not match it"),
    "max_depth": (
        "it lies more than max_depth={max_depth} links from a seed",
        "crawl again with a larger -a max_depth=",
    ),
    "max_site_pages": (
        "its site has reached max_site_pages={max_site_pages}",
        "crawl again with a larger -a max_site_pages=",
    ),
    "type": ("its media type is not among types={types}", "crawl again with its type in -a types="),
    "robots": (
        "its site's robots.txt disallows it",
        "the site's owner can allow it; on a site of your own, crawl with -s ROBOTSTXT_OBEY=0",
    ),
    "private_address": (
        "it leads to a private address that is not a seed's own",
        "crawl again with that network in -s OPIC_ALLOW_NETWORKS=",
    ),
    "url_length": (f"it is longer than {MAX_URL_LENGTH} characters", None),
    "repeating_path": ("its path repeats itself, as in an endless trap", _AS_SEED),
    "calendar": ("it looks like a page of an endless calendar", _AS_SEED),
    "query_combinations": ("its query looks like one of endless combinations", _AS_SEED),
    "redirect_chain": ("too many redirects in a row lead to it", None),
    "deleted": ("it was removed with `opic delete`", _AS_SEED),
}


def describe(rule: str, rules: Rules) -> tuple[str, str | None]:
    meaning, remedy = _RULES.get(rule, ("it was refused", None))
    return meaning.format_map(vars(rules)), remedy
