"""Firecrawl's v2 routes."""

import asyncio
import time
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Request

from crawler.api.copies import Copies
from crawler.api.fetcher import Answer
from crawler.api.gateway import Got, PageError
from crawler.api.job_table import KEPT_SECONDS, Job
from crawler.api.jobs import MOST_PAGES, Plan
from crawler.api.mapping import PAGES, map_site
from crawler.export.rows import iso_time
from crawler.serve import options
from crawler.serve.backend import Backend, urls_meant
from crawler.web.decoding import decode

Json = dict[str, Any]

_MOST_DOCUMENTS = 100  # in one page of a job's status
_MOST_BYTES = 10 << 20


def routes(backend: Backend) -> APIRouter:
    router, own = APIRouter(prefix="/v2"), _Routes(backend)
    router.post("/scrape")(own.scrape)
    router.post("/map")(own.map)
    router.post("/search")(own.search)
    router.post("/crawl")(own.start_crawl)
    router.get("/crawl/{job_id}")(own.crawl_status)
    router.delete("/crawl/{job_id}")(own.cancel_crawl)
    router.get("/crawl/{job_id}/errors")(own.crawl_errors)
    return router


class _Routes:
    def __init__(self, backend: Backend) -> None:
        self._backend, self._gateway = backend, backend.gateway

    async def scrape(self, body: options.Scrape) -> Json:
        """One page, from the store if its copy will do. `metadata.ageSeconds` says how old the answer is."""
        got = await self._gateway.get(urls_meant(body.url), body.max_age_seconds, body.timeout / 1000)
        document = await self._document(got, body, body.url)
        if error := document["metadata"].get("error"):
            raise HTTPException(415, f"cannot read {got.copy.url}: {error}")
        return {"success": True, "data": document}

    async def map(self, body: options.Map) -> Json:
        """A site's URLs, from its sitemaps and the links of a few of its best pages."""
        found = await map_site(
            self._gateway,
            urls_meant(body.url),
            pages=0 if body.sitemap == "only" else PAGES,
            seconds=body.timeout / 1000,
            sitemaps=body.sitemap != "skip",
            subdomains=body.include_subdomains,
        )
        words = body.search.lower().split()
        urls = dict.fromkeys(
            url.partition("?")[0] if body.ignore_query_parameters else url
            for url in found.urls
            if all(word in url.lower() for word in words)
        )
        cut_by = f"the limit of {body.limit:,} URLs" if len(urls) > body.limit else found.cut_by
        warning = {"warning": f"The list was cut short by {cut_by}."} if cut_by else {}
        return {"success": True, "links": [{"url": url} for url in list(urls)[: body.limit]], **warning}

    async def search(self, body: options.Search) -> Json:
        """The store's pages that answer a query best. No site is asked."""
        async with asyncio.timeout(body.timeout / 1000):
            hits = await self._backend.search(body.query, body.limit)
        results = []
        for position, (hit, copy) in enumerate(hits, 1):
            result = {"url": hit.url, "title": hit.title, "description": hit.snippet, "position": position}
            if body.scrape_options:
                result |= await self._document(Got(copy, True), body.scrape_options, hit.url)
            results.append(result | {"cachedAt": iso_time(copy.record.last_visit)})
        return {"success": True, "data": {"web": results}}

    async def start_crawl(self, body: options.Crawl, request: Request) -> Json:
        """Start a job, which survives a restart of the server."""
        plan = Plan(
            urls_meant(body.url),
            limit=body.limit,
            max_age=body.scrape_options.max_age_seconds,
            max_depth=body.max_discovery_depth,
            sitemap=body.sitemap,
            whole_site=body.crawl_entire_domain,
            subdomains=body.allow_subdomains,
            include=body.include_paths,
            exclude=body.exclude_paths,
            matches_url=body.regex_on_full_url,
            output=body.scrape_options.model_dump(by_alias=True, exclude_defaults=True),
        )
        job = self._backend.jobs.start(plan)
        return {"success": True, "id": job.id, "url": str(request.url_for("crawl_status", job_id=job.id))}

    async def crawl_status(
        self,
        job_id: str,
        request: Request,
        skip: Annotated[int, Query(ge=0, le=MOST_PAGES)] = 0,
        limit: Annotated[int, Query(gt=0)] = _MOST_DOCUMENTS,
    ) -> Json:
        """A job's state and some of its pages, as the store has them now. `next` leads to the others."""
        job = self._job(job_id)
        wanted, size = options.PageOptions(**job.plan["output"]), 0
        documents: list[Json] = []
        for url in self._backend.jobs.table.pages(job, skip, min(limit, _MOST_DOCUMENTS)):
            copy = await self._gateway.read(Copies.find, url) if await self._gateway.visible([url]) else None
            if copy and not copy.location:
                documents.append(await self._document(Got(copy, True), wanted, url))
                size += len(copy.body)
            else:
                error = str(PageError(url, Answer("FAILED", "no_longer_stored")))
                documents.append({"metadata": {"sourceURL": url, "url": url, "error": error}})
            if size > _MOST_BYTES:
                break
        following = skip + len(documents)
        return {
            "success": True,
            "status": job.status,
            "completed": job.done,
            "total": job.done if job.ended else min(job.known - job.failed, job.plan["limit"]),
            "creditsUsed": 0,
            "expiresAt": iso_time((job.ended or time.time()) + KEPT_SECONDS),
            "next": str(request.url.include_query_params(skip=following)) if following < job.done else None,
            "warning": job.warning,
            "data": documents,
        }

    async def cancel_crawl(self, job_id: str) -> Json:
        """End a job. The pages that it has fetched stay."""
        if not self._backend.jobs.cancel(self._job(job_id).id):
            raise HTTPException(409, "the job has already ended")
        return {"success": True, "status": "cancelled"}

    async def crawl_errors(self, job_id: str) -> Json:
        """The URLs that a job could not have, and why."""
        failures = self._backend.jobs.table.failures(self._job(job_id))
        return {
            "errors": [
                {"id": str(number), "timestamp": iso_time(at), "url": url, "code": reason, "error": message}
                for number, (url, at, reason, message) in enumerate(failures, 1)
                if reason != "robots"
            ],
            "robotsBlocked": [url for url, _, reason, _ in failures if reason == "robots"],
        }

    def _job(self, job_id: str) -> Job:
        try:
            return self._backend.jobs.table[job_id]
        except KeyError:
            raise HTTPException(404, "there is no such job, or it has expired") from None

    async def _document(self, got: Got, wanted: options.PageOptions, asked: str) -> Json:
        copy = got.copy
        content = ", ".join(wanted.include_tags) or ("" if wanted.only_main_content else "body")
        found = await self._gateway.analysis(copy, content, ", ".join(wanted.exclude_tags)) or {}
        metadata = {
            "sourceURL": asked,
            "url": copy.url,
            "statusCode": copy.record.status,
            "contentType": copy.content_type,
            "cacheState": "hit" if got.was_stored else "miss",
            "cachedAt": iso_time(copy.record.last_visit),
            "ageSeconds": round(copy.age),
        }
        names = {"published": "publishedTime", "modified": "modifiedTime"}
        for name in ("title", "description", "language", "author", *names):
            if found.get(name):
                metadata[names.get(name, name)] = found[name]
        document: Json = {"metadata": metadata, **({"warning": got.warning} if got.warning else {})}
        if "rawHtml" in wanted.formats:
            document["rawHtml"] = decode(copy.body, copy.content_type)
        if "links" in wanted.formats:
            document["links"] = await self._gateway.read(Copies.links, copy)
        if "images" in wanted.formats:
            document["images"] = [image["url"] for image in found.get("images", ())]
        if "markdown" in wanted.formats:
            if error := found["analysis_error"] if found else f"the type {copy.content_type} has no text":
                metadata["error"] = error
            else:
                document["markdown"] = found["markdown"]
        return document
