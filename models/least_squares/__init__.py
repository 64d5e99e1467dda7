"""Least squares in a ball: the minimum in equation (9)."""
