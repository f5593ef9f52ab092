"""`Budget`: a member's tokens for `max_pages`, which the whole swarm draws from one counter."""

from collections.abc import Iterable

_LEAST_BLOCK = 8
_NEAR = 256  # steps of a rank by cash, which has 512 for each doubling


class Budget:
    """A member with poor pages would spend tokens as fast as one with good ones. So while another has a
    far better page ready, it asks for none.
    """

    def __init__(self) -> None:
        self.granted = 0  # in all, to this process
        self.left: int | None = None  # that no member holds
        self._used = 0

    def wish(self, used: int, has_pages: bool, best: int | None, others: Iterable[int | None]) -> int:
        """The total to ask for. Whatever was granted beyond it is given back at once."""
        block, self._used = max(2 * (used - self._used), _LEAST_BLOCK), used
        is_outranked = best is not None and any(
            other is not None and other > best + _NEAR for other in others
        )
        wanted = used + block * (has_pages and not is_outranked)
        self.granted = min(self.granted, wanted)
        return wanted

    def is_spent(self, used: int) -> bool:
        return self.left == 0 and used >= self.granted
