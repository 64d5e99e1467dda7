"""Algorithm 4, optimistic bonus matrix estimation."""

from optmdp.arrays import Bools, Floats
from optmdp.learners.logdet_ftrl.quadratic import Quadratic
from optmdp.learners.parts.history import History


def obme(
    history: History, sigma_inverse: Floats, policy: Floats, known: Bools, beta: float, alpha: float
) -> Quadratic:
    """The bonus matrices of line 6, which say that

        B(s, a) = beta |phi|^2_{Sigma^-1} + alpha |phi|^2_{Lambda^-1} + phi' w_h
        w_h     = (1 + 1/H) Lambda_h^-1 sum over D_h of phi W(s') 1{s' in Z_{h+1}}
        W(s)    = <policy(. | s), max(B(s, .), 0)>

    `policy` (H, S, A) and `known` (H, S), the set Z, are given on the history's states.
    """
    matrix = beta * sigma_inverse + alpha * history.inverse
    dilation = 1 + 1 / len(matrix)
    immediate = history.states.squared_norm(matrix)
    bonus = history.backup(immediate, policy=policy, floor=0.0, carry=dilation * known)
    return Quadratic(matrix, bonus.weights)
