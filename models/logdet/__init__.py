"""The logdet step: line 5 of Algorithm 3."""
