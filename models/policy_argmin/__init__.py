"""The linear policies of equation (5)."""
