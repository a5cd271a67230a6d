"""A site computes on one thread.

How a sum is shared among threads changes its last bits, which ranks and later rounds magnify. A site's products are
also too small to gain from threads, and those of several simulated sites would fight over the cores.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from threading import RLock

from threadpoolctl import ThreadpoolController

_LIMITING = RLock()  # The limit is the whole process's, and a user may run studies in threads.
_limited = [0]  # For each limit in force, how many modules it knew of.


@contextmanager
def one_thread() -> Iterator[None]:
    """For the libraries that have been imported so far."""
    with _LIMITING:
        # Setting the limit again takes as long as a small reply.
        if _limited[-1] == (imported := len(sys.modules)):
            yield
            return
        _limited.append(imported)
        try:
            with _pools(imported).limit(limits=1):
                yield
        finally:
            _limited.pop()


@lru_cache(maxsize=1)
def _pools(imported: int) -> ThreadpoolController:
    """Finding them takes milliseconds, so it is repeated only once more modules have been `imported`."""
    return ThreadpoolController()
