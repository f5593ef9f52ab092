"""A slice of the link graph, as arrays that cost four bytes a link."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Links(NamedTuple):
    """The first `counts[0]` targets are those of `sources[0]`, and so on."""

    sources: NDArray[Any]
    counts: NDArray[Any]
    targets: NDArray[Any]

    def only(self, kept: NDArray[np.bool_]) -> "Links":
        """The links for which `kept` is true."""
        ends = np.concatenate([[0], np.cumsum(kept)])[np.cumsum(self.counts)]
        return Links(self.sources, np.diff(ends, prepend=0).astype(np.uint32), self.targets[kept])
