"""From a grid of specs to the jobs that it asks for, each keyed by all that decides its numbers."""
