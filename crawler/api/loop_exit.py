"""Whether a `for` loop is being left by an exception, which Python does not tell the loop's iterator."""

import dis
import gc
import inspect
from types import FrameType, TracebackType

_DROPPING = ("POP_TOP", "POP_ITER")  # the instructions with which `break` and `return` drop an iterator
_RESUMING = ("YIELD_VALUE", "RESUME")


def is_dropped_by_exception() -> bool:
    """Call this from the iterator's `__del__`, whose caller is the frame that has let go of it.

    An exception gets its traceback before that frame's stack is emptied, so a traceback names the frame.
    """
    frame = inspect.currentframe()
    for _ in range(2):
        frame = frame.f_back if frame else None
    # A generator that passes the pages on is closed alike by both, so its own consumer decides.
    while frame and frame.f_code.co_flags & inspect.CO_GENERATOR and _instruction(frame) in _RESUMING:
        frame = frame.f_back
    if frame is None or _instruction(frame) in _DROPPING:
        return False
    is_raising = _instruction(frame) in ("RERAISE", "END_ASYNC_FOR")
    return is_raising or any(
        isinstance(one, TracebackType) and one.tb_lasti == frame.f_lasti for one in gc.get_referrers(frame)
    )


def _instruction(frame: FrameType) -> str:
    return dis.opname[frame.f_code.co_code[frame.f_lasti]]
