"""Compiled linear algebra of the model and its certificate. The solver has its own."""
