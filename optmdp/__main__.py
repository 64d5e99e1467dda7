"""The `optmdp` program."""

import gc
import sys


def script() -> None:
    # Numba's imports make very many lasting objects. Scanning them for cycles, as they appear
    # and again at exit, would take a third of a small run.
    gc.set_threshold(200_000)
    from optmdp.cli import main

    status = main()
    gc.freeze()
    sys.exit(status)


if __name__ == "__main__":
    script()
