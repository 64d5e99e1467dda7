"""Learning in adversarial linear MDPs with bandit feedback (Liu, Wei and Zimmert, ICLR 2024)."""

from pathlib import Path

import lazy_loader

# `models` and `solvers` lie beside this folder, and are linked from within it. An sdist has no
# links, and Git for Windows writes them as text files.
if not (Path(__file__).parent / "models").is_dir():
    __path__.append(str(Path(__file__).parents[1]))

__version__ = "0.1.0"

# The names of __init__.pyi are loaded on first use, so that importing optmdp stays cheap.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
