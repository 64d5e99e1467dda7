"""The `optmdp` program."""

import gc
import io
import os
import sys


def script() -> None:
    # Numba's imports make very many lasting objects. Scanning them for cycles, as they appear
    # and again at exit, would take a third of a small run.
    gc.set_threshold(200_000)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # runs keep to one thread in any case
    if isinstance(sys.stdout, io.TextIOWrapper):  # a user's names may not fit the locale
        sys.stdout.reconfigure(errors="backslashreplace")
    from optmdp.cli import main

    status = main()
    gc.freeze()
    sys.exit(status)


if __name__ == "__main__":
    script()
