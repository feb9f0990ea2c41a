"""`python -m tests.doomed FATE WORDS...` runs a command that brings a fault on itself.

FATE is JSON. At the `count`-th file operation on a path that matches `pattern`, the process sends
itself the signal `signal` after `delay` seconds, or limits the size of its files to `limit`.
"""

import json
import os
import re
import resource
import signal
import sys
import threading

from arith_jax.cli.main import main

FATE = {}


def watch(event, arguments):
    if event in ("open", "os.rename", "os.mkdir") and re.search(FATE["pattern"], str(arguments[0])):
        FATE["count"] = FATE.get("count", 1) - 1
        if FATE["count"]:
            return
        if "limit" in FATE:
            resource.setrlimit(resource.RLIMIT_FSIZE, (FATE["limit"],) * 2)
        elif FATE.get("delay"):
            threading.Timer(FATE["delay"], os.kill, (os.getpid(), FATE["signal"])).start()
        else:
            os.kill(os.getpid(), FATE["signal"])


def run(fate, words):
    FATE.update(fate)
    # A background job inherits Ctrl-C as ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.addaudithook(watch)
    sys.exit(main(words))


if __name__ == "__main__":
    run(json.loads(sys.argv[1]), sys.argv[2:])
