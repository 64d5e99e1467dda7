"""Learning in adversarial linear MDPs with bandit feedback (Liu, Wei and Zimmert, ICLR 2024)."""

__version__ = "0.1.0"
