"""The quantile loss as a linear program, solved by Mehrotra's predictor-corrector method.

Minimise sum c (q u + (1 - q) v), where u - v is the residual and u, v >= 0. The dual has a rank a in
[0, 1] for each row, with X'(c a) = (1 - q) X'c. At the optimum u (1 - a) = v a = 0, and Newton's step
towards that is a weighted least squares fit (Portnoy and Koenker, 1997).
"""

import numpy as np

from chanford.kernels.jit import Floats
from chanford.models.robust.design import Design
from chanford.models.robust.fit import not_converged
from chanford.models.robust.vectors import dot, typical_size


def minimise(
    design: Design, costs: Floats, q: float, point: Floats, tolerance: float, max_iter: int
) -> tuple[Floats, int]:
    """From `point`, the optimum and the iterations used. The loss is within `tolerance` of the least."""
    residuals, rows, total = design.residuals(point), len(costs), float(costs.sum())
    a, b = np.full(rows, 1 - q), np.full(rows, q)  # b is 1 - a, without the rounding
    margins = 0.3 * np.abs(residuals).mean() * np.minimum(costs.mean() / costs, 1e6)
    u, v = np.maximum(residuals, 0) + margins, np.maximum(-residuals, 0) + margins
    gap, cautious = np.inf, False
    for iteration in range(max_iter + 1):
        previous, gap = gap, dot(costs, u * b + v * a)
        cautious = cautious or gap > previous  # bold steps can cycle
        # The typical residual stands in for the mean loss, which one wild row could swamp.
        floor = 0.01 * design.noise(point)
        if gap <= total * min(q, 1 - q) * (tolerance * typical_size(residuals) + floor):
            return point, iteration
        up, down = u / b, v / a
        gains = 1 / (up + down)
        weights = costs * gains

        # Predict by aiming at the optimum. Then aim at the central path, the nearer the better that went.
        _, da = _direction(design, weights, gains, residuals)
        du, dv = up * da - u, -(down * da + v)
        dual, primal = _longest((a, da), (b, -da)), _longest((u, du), (v, dv))
        predicted = dot(costs, (u + primal * du) * (b - dual * da) + (v + primal * dv) * (a + dual * da))
        aims = max((predicted / gap) ** 3, 0.1 * cautious) * gap / (2 * rows) / costs
        du, dv = (aims / b, aims / a) if cautious else ((aims + du * da) / b, (aims - dv * da) / a)
        step, da = _direction(design, weights, gains, residuals - du + dv)
        du, dv = du + (up * da - u), dv - (down * da + v)

        share = 0.95 if cautious else 0.9995  # of the way to the boundary
        dual, primal = share * _longest((a, da), (b, -da)), share * _longest((u, du), (v, dv))
        a = a + dual * da
        b = b - dual * da
        u = u + primal * du
        v = v + primal * dv
        point = point + primal * step
        residuals = design.residuals(point)
    not_converged("quantreg", max_iter)


def _direction(design: Design, weights: Floats, gains: Floats, targets: Floats) -> tuple[Floats, Floats]:
    """Newton's step for the point and for the ranks. The normal equations keep X'(c a) as it is."""
    step = design.point_of(design.solve(weights, targets))
    return step, gains * (targets - design.fitted(step))


def _longest(*moves: tuple[Floats, Floats]) -> float:
    """The longest step, up to 1, along each pair's change that leaves its values positive."""
    return 1 / max(1.0, *(-float((change / values).min()) for values, change in moves))
