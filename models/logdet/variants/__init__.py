"""A logdet program whose regulariser or constraints a user has restated in CVXPY."""
