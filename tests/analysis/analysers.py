"""An analyser that misbehaves when a page's body tells it to."""

import os
import re
from pathlib import Path


def analyse(body, content_type, url, *selectors):
    print("noise on standard output", flush=True)
    if body.startswith(b"hang"):
        if path := body[5:]:
            Path(path.decode()).write_text(str(os.getpid()))
        re.match("(a+)+b", "a" * 99)
    if body == b"abort":
        os.abort()
    if body == b"greedy":
        bytearray(3 << 30)
    if body == b"raise":
        raise ValueError
    empty = {"links": [], "images": [], "markdown": ""}
    return {
        "title": url,
        "text": body.decode(),
        "kind": "content",
        "language": "en",
        "pid": os.getpid(),
    } | empty
