"""A crawl's output: live progress on a terminal, lines in a log, and a summary."""

import asyncio
import logging
import math
import sys
import time
from datetime import timedelta

from scrapy.crawler import Crawler
from scrapy.utils.log import get_scrapy_root_handler

from crawler.config.hints import BY_OPIC, for_scrapy
from crawler.errors import CrawlFailedError
from crawler.formatting import plural, size
from crawler.run.session import Session
from crawler.run.summary import summary
from crawler.web.outcome import SIGN_IN_FAILED
from crawler.web.text import printable

logger = logging.getLogger("opic")

_REDRAW_SECONDS = 0.25
_BRIEF_OUTAGE_SECONDS = 3.0


class Reporter:
    """Tells the user how the run goes, wherever Scrapy's log settings leave room for it."""

    def __init__(self, crawler: Crawler, session: Session) -> None:
        self._crawler = crawler
        self._session = session
        self._summary: list[str] = []
        self._outage_reported = False
        self._handler = handler = get_scrapy_root_handler()
        self._to_file = isinstance(handler, logging.FileHandler)
        self._quiet = bool(
            handler and (isinstance(handler, logging.NullHandler) or handler.level > logging.WARNING)
        )
        self._shares_terminal = isinstance(handler, logging.StreamHandler) and not self._to_file

    async def show_progress(self) -> None:
        chatty = self._shares_terminal and self._handler and self._handler.level < logging.WARNING
        if self._quiet or chatty or not sys.stderr.isatty():
            await self._log_progress()
        elif self._to_file:
            await asyncio.gather(self._draw(), self._log_progress())
        else:
            await self._draw()

    def name_remembered(self) -> None:
        if remembered := self._session.remembered:
            line = printable(f"Resuming {self._session.directory}, which remembers {' '.join(remembered)}")
            (self.announce if self._handler else self.log)(line)

    def report_outage(self) -> None:
        """Say that the crawl waits, once an outage has lasted a while, and that it is over."""
        health, now = self._session.frontier.health, time.time()
        if health.in_outage(now):
            if not self._outage_reported and now - health.lost_at > _BRIEF_OUTAGE_SECONDS:
                self._outage_reported = True
                limit = f" for up to {health.patience:g} s (OPIC_MAX_WAIT)" * (health.patience < math.inf)
                self.announce(f"No site answers any more. Waiting and trying again{limit}.")
        elif self._outage_reported:
            self._outage_reported = False
            is_over = health.answered_at >= health.lost_at
            self.announce("Answers are coming again." if is_over else "Still no site answers.")

    def prepare_summary(self) -> None:
        self._summary = list(map(self._worded, summary(self._session, self._crawler.stats.get_stats())))

    def conclude(self) -> None:
        session, run, totals = self._session, self._session.stats, self._session.totals
        for name, value in {"pages": run.pages, "bytes": run.bytes, "queued": totals.count("queued")}.items():
            self._crawler.stats.set_value(f"opic/{name}", value)
        if (
            not session.error
            and run.finish_reason in ("finished", "max_time")
            and (cause := self._nothing_reached())
        ):
            session.error = CrawlFailedError(f"no seed could be reached ({cause})")
        verdict = session.verdict()
        self._crawler.stats.set_value("opic/verdict", verdict.word)
        if session.error:
            if self._to_file or not self._crawler.settings.getbool("_OPIC_COMMAND"):
                logger.error("%s", session.error)
        elif self._quiet:
            if verdict.problems:
                self._tell(self._worded(f"{verdict.word}: " + "\n".join(map(printable, verdict.lines()))))
        elif self._summary:
            if not self._shares_terminal:
                self.log("\n".join(self._summary))
            if self._handler:
                print("\n".join(self._summary), file=sys.stderr)

    def _worded(self, text: str) -> str:
        return text if self._crawler.settings.getbool(BY_OPIC) else for_scrapy(text)

    def _tell(self, text: str) -> None:
        """Say what makes a run incomplete, whatever the log level."""
        if self._to_file and self._handler:
            self._handler.handle(logger.makeRecord(logger.name, logging.ERROR, "", 0, "%s", (text,), None))
        print(text, file=sys.stderr)

    def _nothing_reached(self) -> str:
        run, totals = self._session.stats, self._session.totals
        if self._session.stock_spider or run.answers or (totals.count("fetched") and run.mode != "refresh"):
            return ""
        if SIGN_IN_FAILED in run.failures:  # the site was reached, and the verdict says the rest
            return ""
        if run.failures:
            others = ", ".join(cause for cause in run.failures if not run.last_failure.endswith(f" {cause}"))
            return run.last_failure + (f"; others: {others}" if others else "")
        return "no swept address answered" if self._session.options.sweep and not totals.pages else ""

    async def _log_progress(self) -> None:
        while interval := self._crawler.settings.getfloat("LOGSTATS_INTERVAL"):
            await asyncio.sleep(interval)
            self.log(self._line())

    async def _draw(self) -> None:
        from rich.console import Console
        from rich.live import Live
        from rich.spinner import Spinner
        from rich.text import Text

        spinner = Spinner("dots")
        handler = self._handler if self._shares_terminal else None
        with Live(
            spinner, console=Console(stderr=True), auto_refresh=False, transient=True, redirect_stdout=False
        ) as live:
            # Warnings must go through the display, or they would be drawn over.
            stream = handler.setStream(sys.stderr) if isinstance(handler, logging.StreamHandler) else None
            try:
                while True:
                    spinner.update(text=Text(self._line()))
                    live.refresh()
                    await asyncio.sleep(1 if self._session.steering.paused else _REDRAW_SECONDS)
            finally:
                if stream and isinstance(handler, logging.StreamHandler):
                    handler.setStream(stream)

    def _line(self) -> str:
        session, run, totals = self._session, self._session.stats, self._session.totals
        budget = session.options.max_pages
        pages = f"{run.pages:,} of {plural(budget, 'page')}" if budget else plural(run.pages, "page")
        if session.steering.paused:
            return f"Paused after {pages}, until `opic resume{session.store_flag}`"
        if not run.pages and not session.fetches and not run.failures and run.seeds:
            return f"{plural(run.seeds, 'seed')} read"
        return (
            f"{pages}, {run.rate():,.1f}/s, {size(run.bytes)} | "
            f"{totals.count('queued'):,} queued, {totals.count('failed'):,} failed, "
            f"{len(session.fetches)} in flight | {timedelta(seconds=int(time.time() - run.started))}"
        )

    def announce(self, message: str) -> None:
        """Log a message that explains a pause, and show it on the terminal even if the log is a file."""
        (self.log if self._handler else logger.warning)(message)
        if self._to_file and not self._quiet:
            print(message, file=sys.stderr)

    def log(self, message: str) -> None:
        """Progress is shown at LOG_LEVEL=WARNING too, which is there to silence Scrapy."""
        if self._handler is None:
            logger.info("%s", message)
        elif not self._quiet:
            self._handler.handle(logger.makeRecord(logger.name, logging.INFO, "", 0, "%s", (message,), None))
