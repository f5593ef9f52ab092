"""The work on a page that a worker takes off the owner: compressing, comparing and sampling it."""

from crawler.frontier.learning.scoring import is_text, sampled_content
from crawler.store.compression import NO_DICTIONARY, Compressor
from crawler.store.contents import digest_of
from crawler.web.change_detection import ChangeRule
from crawler.web.headers import header_value
from crawler.web.outcome import Outcome, PackedBody
from crawler.workers.messages import Assignment


class Preparer:
    """Each result is optional: the owner works out whatever it turns out to need and does not find."""

    def __init__(self, change_rule: ChangeRule) -> None:
        self.compressor = Compressor(NO_DICTIONARY, b"")
        self._change_rule = change_rule

    def prepare(self, assignment: Assignment, outcome: Outcome) -> None:
        url, body, copy = assignment.lease.url, outcome.body, assignment.copy
        if copy and copy.body == body:
            return
        outcome.packed = PackedBody(
            digest_of(body), len(body), self.compressor.dictionary, self.compressor.compress(body)
        )
        if copy:
            content_type = header_value(outcome.head, "content-type")
            found = self._change_rule.compare(url, copy.body, copy.content_type, body, content_type)
            outcome.differences = {copy.digest: found}
        outcome.passages = outcome.read_passages(url)
        if assignment.sample_bytes is not None:
            outcome.content = sampled_content(url, outcome, assignment.sample_bytes)
        if not assignment.wants_body and is_text(outcome) and outcome.canonical in ("", url):
            outcome.body = b""
