"""The process that a `Helper` starts. It ends when its input does, however its parent went."""

import os
import pickle
import sys
from contextlib import suppress

from wardround.common.startup import end_startup, own_this_process

if __name__ == "__main__":
    own_this_process()
    from wardround.simulations.local.host import Host

    with suppress(EOFError, pickle.UnpicklingError, BrokenPipeError), os.fdopen(os.dup(1), "wb") as replies:
        os.dup2(2, 1)  # Whatever a library prints stays out of the replies.
        host = Host.of(pickle.load(sys.stdin.buffer))
        end_startup()
        while True:
            pickle.dump(list(host.ask(pickle.load(sys.stdin.buffer))), replies)
            replies.flush()
