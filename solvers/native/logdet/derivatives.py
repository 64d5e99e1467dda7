"""The gradient and the Hessian of a `Tape`, for Newton's method.

Let J_i be the gradient of node i's argument in p, and w_i the derivative of the output in node i's
value. By the chain rule, the Hessian is sum_i w_i atom_i'' J_i J_i'. CVXPY's rules of convexity
make each w_i atom_i'' nonnegative. A node that depends on one action adds only to the diagonal.
"""

import math

import numpy as np

from optmdp.arrays import Floats, Ints
from optmdp.compiled import inner_kernel, kernel
from optmdp.models.logdet.tape import ENTROPY, EXP, LOG, LOGISTIC, POWER, XEXP, Tape

SCRATCH = 6  # rows of scratch space, each with an entry for every action and node
_VALUE, _SLOPE, _CURVATURE, _TANGENT, _ADJOINT, _JACOBIAN = range(SCRATCH)


@inner_kernel
def differentiate(
    tape: Tape,
    actions: Ints,
    p: Floats,
    x: Floats,
    gradient: Floats,
    diagonal: Floats,
    coupled: Floats,
) -> None:
    """At the weights p on `actions`, and 0 elsewhere. `x` is scratch space, at first all 0.

    Fills in the gradient, and the Hessian as diag(diagonal) + coupled' coupled, where `coupled` has
    a row for each node that depends on several actions.
    """
    nodes, size = len(tape.kinds), len(actions)
    first = len(tape.output) - nodes
    for k in range(size):
        x[_VALUE, actions[k]], x[_SLOPE, actions[k]], x[_TANGENT, actions[k]] = p[k], 1.0, 1.0
        x[_CURVATURE, actions[k]] = 0.0
    for i in range(nodes):  # forward, with the one entry of J_i as the tangent if it has one
        argument, tangent = tape.offsets[i], 0.0
        for k in range(tape.starts[i], tape.starts[i + 1]):
            j = tape.columns[k]
            argument += tape.entries[k] * x[_VALUE, j]
            tangent += tape.entries[k] * x[_SLOPE, j] * x[_TANGENT, j]
        value, slope, curvature = _atom(tape.kinds[i], tape.parameters[i], argument)
        x[_VALUE, first + i], x[_SLOPE, first + i] = value, slope
        x[_CURVATURE, first + i], x[_TANGENT, first + i] = curvature, tangent

    for j in range(len(tape.output)):
        x[_ADJOINT, j] = tape.output[j]
    _pull_back(tape, nodes, x[_SLOPE], x[_ADJOINT])
    row = 0
    for i in range(nodes):
        weight = max(x[_ADJOINT, first + i] * x[_CURVATURE, first + i], 0.0)
        if tape.owners[i] >= 0:
            x[_CURVATURE, tape.owners[i]] += weight * x[_TANGENT, first + i] ** 2
            continue
        jacobian = x[_JACOBIAN]
        for j in range(len(jacobian)):
            jacobian[j] = 0.0
        for k in range(tape.starts[i], tape.starts[i + 1]):
            jacobian[tape.columns[k]] = tape.entries[k] * math.sqrt(weight)
        _pull_back(tape, i, x[_SLOPE], jacobian)
        for k in range(size):
            coupled[row, k] = jacobian[actions[k]]
        row += 1
    for k in range(size):
        gradient[k], diagonal[k] = x[_ADJOINT, actions[k]], x[_CURVATURE, actions[k]]


@inner_kernel
def _pull_back(tape: Tape, nodes: int, slopes: Floats, adjoints: Floats) -> None:
    """Turn weights on the values of the first `nodes` nodes into the gradient of their sum."""
    first = len(tape.output) - len(tape.kinds)
    for i in range(nodes - 1, -1, -1):
        if adjoints[first + i]:
            for k in range(tape.starts[i], tape.starts[i + 1]):
                adjoints[tape.columns[k]] += (
                    adjoints[first + i] * slopes[first + i] * tape.entries[k]
                )


@kernel
def _atom(kind: int, parameter: float, x: float) -> tuple[float, float, float]:
    """The value, and the first two derivatives."""
    if kind == POWER:
        x = x or 1e-100
        value = x * x if parameter == 2 else np.sqrt(x) if parameter == 0.5 else x**parameter
        slope = parameter * value / x
        return value, slope, (parameter - 1) * slope / x
    if kind == LOG:
        return np.log(x), 1 / x, -1 / (x * x)
    if kind == ENTROPY:
        logarithm = np.log(x or 1e-300)
        return -x * logarithm, -logarithm - 1, -1 / x
    if kind == EXP:
        value = np.exp(x)
        return value, value, value
    if kind == XEXP:
        growth = np.exp(x)
        return x * growth, (x + 1) * growth, (x + 2) * growth
    if kind == LOGISTIC:
        sigmoid = (1 + np.tanh(x / 2)) / 2
        return np.logaddexp(0.0, x), sigmoid, sigmoid * (1 - sigmoid)
    if abs(x) <= parameter:  # Huber's function
        return x * x, 2 * x, 2.0
    return parameter * (2 * abs(x) - parameter), math.copysign(2 * parameter, x), 0.0
