"""The one way in: from a problem's own units to a learner's.

Batches go in and policies come out, so outside this folder everything is in the problem's units.
What a learner is given depends on its `units`:

    natural  whitened features, and losses in units of their own range    `natural`
    valid    norms of at most 1, and losses in [0, 1]                     `fixed`
    paper    the same, but features that are far too small are enlarged   `fixed`
    raw      everything as it is                                          `converter`
"""
