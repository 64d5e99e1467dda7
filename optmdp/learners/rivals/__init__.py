"""Earlier algorithms, built from the same parts as the paper's. See docs/rivals.md."""
