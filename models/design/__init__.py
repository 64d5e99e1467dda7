"""John's exploration in Algorithm 2: a D-optimal design."""
