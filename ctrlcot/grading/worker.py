"""The program that does the algebra. It reads one request a line, and writes one verdict a line."""

import json
import resource
import signal
import sys
from contextlib import suppress

from ctrlcot.grading.compare import Comparison

_MOST_BYTES = 4 * 2**30
_SELF_CHECK = [
    (r"\frac{\sqrt{8}}{2}", r"\sqrt{2}", True),
    ("(x+1)^2", "x^2+2x+1", True),
    ("x+1", "x+2", False),
]


def serve() -> None:
    """Its first line says whether it is sound: with a mismatched ANTLR runtime, every comparison is quietly false."""
    # ANTLR prints its warnings, which must not be taken for replies.
    replies, sys.stdout = sys.stdout, sys.stderr
    try:
        from ctrlcot.grading.symbolic import equivalent

        sound = all(equivalent(gold, answer) == expected for gold, answer, expected in _SELF_CHECK)
    except Exception:
        sound = False
    print(json.dumps(sound), file=replies, flush=True)
    # An answer that needs more memory gets a MemoryError, before the system kills anything. macOS refuses the limit.
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_DATA, (_MOST_BYTES, _MOST_BYTES))
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGPROF])
    for line in sys.stdin if sound else ():
        gold, answer, seconds = json.loads(line)
        # This timer counts CPU time, and its signal ends the process even inside one long multiplication.
        signal.setitimer(signal.ITIMER_PROF, seconds)
        try:
            correct = Comparison(equivalent)(gold, answer)
        except Exception:
            correct = False
        signal.setitimer(signal.ITIMER_PROF, 0)
        print(json.dumps(correct), file=replies, flush=True)


if __name__ == "__main__":
    serve()
