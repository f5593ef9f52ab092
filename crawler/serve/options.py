"""The bodies of Firecrawl's v2 requests. An option that we lack is refused, unless it asks for nothing."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field
from pydantic.alias_generators import to_camel

from crawler.api.jobs import MOST_PAGES
from crawler.api.mapping import MOST_URLS


def _name(given: Any) -> Any:
    return given["type"] if isinstance(given, dict) and list(given) == ["type"] else given


_Format = Annotated[Literal["markdown", "rawHtml", "links", "images"], BeforeValidator(_name)]
_Texts = Annotated[list[Annotated[str, Field(max_length=200)]], Field(max_length=20)]
_Url = Annotated[str, Field(max_length=8192)]
_Milliseconds = Annotated[int, Field(gt=0, le=300_000)]
_Sitemap = Literal["include", "skip", "only"]


class _Options(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, extra="forbid")


class _Request(_Options):
    origin: str | None = Field(default=None, description="The client's name for itself.")
    integration: str | None = Field(default=None, description="The client's name for itself.")


class PageOptions(_Options):
    formats: list[_Format] = Field(default=["markdown"], max_length=10)
    only_main_content: bool = True
    include_tags: _Texts = []
    exclude_tags: _Texts = []
    max_age: int | None = Field(
        default=None,
        ge=0,
        le=1 << 53,
        description="In milliseconds. Without it, the page's change rate decides.",
    )
    timeout: _Milliseconds = 60_000
    block_ads: bool = Field(
        default=True, description="Makes no difference, as only the page itself is fetched."
    )
    fast_mode: bool = Field(
        default=False, description="Makes no difference, as only the page itself is fetched."
    )
    parsers: list[Annotated[Literal["pdf"], BeforeValidator(_name)]] = Field(default=["pdf"], min_length=1)
    skip_tls_verification: bool = Field(
        default=False,
        description="Older clients always send it. A page that would need it is refused, naming this option.",
    )
    remove_base64_images: Literal[True] = True
    store_in_cache: Literal[True] = True
    mobile: Literal[False] = False
    wait_for: Literal[0] = 0

    @property
    def max_age_seconds(self) -> float | None:
        return None if self.max_age is None else self.max_age / 1000


class Scrape(PageOptions, _Request):
    url: _Url
    zero_data_retention: Literal[False] = False


class Map(_Request):
    url: _Url
    search: str = Field(default="", description="Words, all of which must be in a URL.")
    sitemap: _Sitemap = "include"
    include_subdomains: bool = True
    ignore_query_parameters: bool = False
    limit: int = Field(default=5000, gt=0, le=MOST_URLS)
    timeout: _Milliseconds = 15_000


class Crawl(_Request):
    url: _Url
    limit: int = Field(default=MOST_PAGES, gt=0, le=MOST_PAGES)
    include_paths: _Texts = []
    exclude_paths: _Texts = []
    regex_on_full_url: bool = Field(default=False, alias="regexOnFullURL")
    max_discovery_depth: int | None = Field(default=None, ge=0)
    sitemap: _Sitemap = "include"
    crawl_entire_domain: bool = False
    allow_subdomains: bool = False
    max_concurrency: int = Field(default=1, gt=0, description="A job fetches one page at a time.")
    scrape_options: PageOptions = PageOptions()
    deduplicate_similar_urls: Literal[True] = Field(default=True, alias="deduplicateSimilarURLs")
    allow_external_links: Literal[False] = False
    ignore_query_parameters: Literal[False] = False
    ignore_robots_txt: Literal[False] = False
    zero_data_retention: Literal[False] = False


class Search(_Request):
    query: str = Field(max_length=2000)
    limit: int = Field(default=5, gt=0, le=100)
    sources: list[Annotated[Literal["web"], BeforeValidator(_name)]] = ["web"]
    timeout: _Milliseconds = 60_000
    scrape_options: PageOptions | None = None
