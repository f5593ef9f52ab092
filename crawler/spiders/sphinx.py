"""An example: the functions, classes and other objects that a Sphinx site documents.

`scrapy crawl sphinx -a seeds=https://docs.scrapy.org/en/latest/ -o objects.jsonl`
"""

from collections.abc import Iterator

from scrapy.http import TextResponse

from crawler.spiders.base import OpicSpider


class SphinxSpider(OpicSpider):
    name = "sphinx"
    seeds = "https://docs.python.org/3/"
    scope = "prefix"
    deny = (r"/_(sources|static|images|downloads|modules)/", r"/(genindex[^/]*|search)(\.html|/)")
    sitemaps = False

    def extract(self, response: TextResponse) -> Iterator[dict[str, str]]:
        for term in response.xpath("//dl[@class]/dt[@id][.//*[has-class('descname')]]"):
            signature = "".join(term.xpath(".//text()[not(ancestor::a[has-class('headerlink')])]").getall())
            yield {
                "name": term.attrib["id"],
                "kind": term.xpath("normalize-space(../@class)").get("").rpartition(" ")[2],
                "signature": " ".join(signature.split()),
                "summary": term.xpath("normalize-space(following-sibling::dd[1]/p[1])").get(""),
                "url": f"{response.url}#{term.attrib['id']}",
            }
