"""The certificate of a logdet program: a bound on f(p) - min f, from the data and p alone.

A convex function lies above its tangent, so with g the gradient at p, f(p) - min f is at most the
Frank-Wolfe gap g.p - min_q g.q, where q ranges over the distributions that are allowed.
"""
