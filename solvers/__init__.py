"""How models are solved: the backends, and the one `solve` that judges them."""
