import shutil
import struct
import tempfile
from pathlib import Path
from random import Random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule
from msgspec import structs

from crawler.maintenance.compact import compact
from crawler.store.free_list import FreeList
from crawler.store.records import PAGE_CODEC, RECORD_SIZE, SITE_CODEC
from crawler.store.store import Store
from tests.store.crawls import bodies, put, quiet

NAMES = st.sampled_from("abcdef")
BODIES = st.builds(
    lambda seed, size: Random(seed).randbytes(size), st.integers(0, 2), st.sampled_from([0, 30, 500, 9000])
)


class PageStoreIsADict(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.directory = Path(tempfile.mkdtemp())
        self.model, self.committed = {}, {}
        self.open()

    def open(self):
        self.store = Store(self.directory, create=True)
        self.store.contents.digest = lambda body: bytes(15) + b"!"  # everything collides

    @rule(name=NAMES, body=BODIES)
    def write(self, name, body):
        put(self.store, name, body)
        self.model[name] = body

    @rule(name=NAMES)
    def delete(self, name):
        put(self.store, name, None)
        self.model.pop(name, None)

    @rule()
    def commit(self):
        self.store.commit()
        self.committed = dict(self.model)

    @rule(how=st.sampled_from(["abandon", "close", "compact"]))
    def reopen(self, how):
        if how == "abandon":
            self.store.abandon()
        else:
            if how == "compact":
                compact(self.store, quiet)
            self.store.close()
            self.committed = self.model
        self.model = dict(self.committed)
        self.open()

    @invariant()
    def agrees(self):
        assert bodies(self.store) == self.model
        assert self.store.totals.duplicates == len(self.model) - len(set(self.model.values()))
        with Store(self.directory) as reader:
            assert bodies(reader) == self.committed

    def teardown(self):
        for name in self.model:
            put(self.store, name, None)
        self.store.close()
        size = (self.directory / "content.dat").stat().st_size
        shutil.rmtree(self.directory)
        assert size == 128, "space leaked"


TestPageStore = PageStoreIsADict.TestCase
TestPageStore.settings = settings(max_examples=15, stateful_step_count=40)


@given(
    st.lists(st.tuples(st.booleans(), st.integers(1, 40) | st.integers(1, 40_000)), min_size=30, max_size=150)
)
@settings(max_examples=40)
def test_free_list_is_first_fit(steps):
    space, used = FreeList(128), {}
    for frees, number in steps:
        if frees and used:
            start = sorted(used)[number % len(used)]
            space.free(start, used.pop(start))
        else:
            expected = 128
            for start, size in sorted(used.items()):
                if start - expected >= number:
                    break
                expected = start + size
            assert space.allocate(number) == expected
            used[expected] = number
        assert space.end == max((start + size for start, size in used.items()), default=128)
        assert space.free_bytes == space.end - 128 - sum(used.values())


@pytest.mark.parametrize("codec", [PAGE_CODEC, SITE_CODEC], ids=["page", "site"])
@settings(max_examples=40)
@given(data=st.data(), record_id=st.integers(1, 2**32 - 2), at=st.integers(0, RECORD_SIZE - 1))
def test_record_round_trip(codec, data, record_id, at):
    def values(code):
        if code == "V16":
            return st.binary(min_size=16, max_size=16)
        if code[1] in "fd":
            return st.floats(allow_nan=False, width=8 * struct.calcsize(code))
        return st.integers(int(np.iinfo(code).min), int(np.iinfo(code).max))

    fields = [data.draw(values(code)) for code in codec.dtype()["formats"]]
    image = codec.pack(codec.kind(record_id, *fields))
    records = [codec.kind(record_id, *fields), codec.kind(record_id + 1)]
    assert codec.pack_all([record_id, record_id + 1], records) == image + codec.pack(records[1])
    assert structs.astuple(codec.unpack(record_id, image)) == (record_id, *fields)
    assert list(np.frombuffer(image, np.dtype(codec.dtype()))[0].item()) == fields
    assert codec.unpack(record_id + 1, image) is None
    assert codec.unpack(record_id, image[:at] + bytes([image[at] ^ 1]) + image[at + 1 :]) is None
