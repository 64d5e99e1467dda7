"""Algorithms 3 and 4, slowly and line by line. It shares no code with the library."""

import numpy as np


def line_5(features, loss_matrix, eta):
    """Follow the central path of the barrier by damped Newton steps, with F taken on the span."""
    z = np.column_stack([features, np.ones(len(features))])
    costs = eta * np.array([point @ loss_matrix @ point for point in z])
    left, singular, _ = np.linalg.svd(z, full_matrices=False)
    z = left[:, singular > 1e-10]
    p = np.full(len(z), 1 / len(z))
    for mu in 0.3 ** np.arange(23):
        for _ in range(200):
            kernel = z @ np.linalg.inv(z.T @ np.diag(p) @ z) @ z.T
            gradient = p * (costs - np.diag(kernel)) - mu
            hessian = np.outer(p, p) * kernel**2 + mu * np.eye(len(p))
            system = np.block([[hessian, p[:, None]], [p, 0]])
            step = np.linalg.solve(system, np.append(-gradient, 0))[:-1]
            decrement = np.sqrt(max(step @ hessian @ step, 0) / mu)
            p = p * (1 + step / (1 + decrement))
            if decrement < 1e-2:
                break
    return p / p.sum()


def obme(phi, data, sigma, known, policy, beta, alpha):
    H, S, A, d = phi.shape
    bonus, W = [None] * H, None
    for h in reversed(range(H)):
        Lambda = np.eye(d) + sum(np.outer(phi[h, s, a], phi[h, s, a]) for s, a, _ in data[h])
        w = np.zeros(d)
        if h < H - 1:
            total = sum(phi[h, s, a] * W[after] * known[h + 1][after] for s, a, after in data[h])
            w = (1 + 1 / H) * np.linalg.inv(Lambda) @ total
        quadratic = beta * np.linalg.inv(sigma[h]) + alpha * np.linalg.inv(Lambda)
        bonus[h] = np.block([[quadratic, w[:, None] / 2], [w / 2, 0]])
        B = [[x @ quadratic @ x + x @ w for x in phi[h, s]] for s in range(S)]
        W = [sum(policy[h, s, a] * max(B[s][a], 0) for a in range(A)) for s in range(S)]
    return bonus


def algorithm_3(phi, initial_data, epochs, *, eta, gamma, beta, alpha, tau, rho):
    """Each epoch's policy, and the known states. An episode is a list of (s, a, loss)."""
    H, S, _, d = phi.shape
    data = [list(layer) for layer in initial_data]
    known = []
    for h in range(H):
        Lambda = np.eye(d) + sum(np.outer(phi[h, s, a], phi[h, s, a]) for s, a, _ in data[h])
        norms = [[np.sqrt(x @ np.linalg.inv(Lambda) @ x) for x in phi[h, s]] for s in range(S)]
        known.append([max(row) <= rho for row in norms])

    total, policies = np.zeros((H, d + 1, d + 1)), []
    for episodes in [*epochs, []]:
        policy = np.array([[line_5(phi[h, s], total[h], eta) for s in range(S)] for h in range(H)])
        policies.append(policy)
        for k, episode in enumerate(episodes):
            other = episodes[tau:] if k < tau else episodes[:tau]  # (10)
            sigma = []
            for h, (s, a, _) in enumerate(episode):
                seen = [phi[h, visit[h][0], visit[h][1]] for visit in other]
                sigma.append(gamma * np.eye(d) + sum(np.outer(x, x) for x in seen) / tau)  # (11)
                to_go = sum(loss for _, _, loss in episode[h:])
                q = np.linalg.inv(sigma[h]) @ phi[h, s, a] * to_go  # (12)
                Gamma = np.block([[np.zeros((d, d)), q[:, None] / 2], [q / 2, 0]])  # (13)
                total[h] += Gamma / (2 * tau)
                data[h].append((s, a, episode[h + 1][0] if h < H - 1 else None))  # (14)
            total -= np.array(obme(phi, data, sigma, known, policy, beta, alpha)) / (
                2 * tau
            )  # (15)
    return policies, np.array(known)


def practical(
    phi, explored, epochs, K, *, shared, is_table, eta, gamma, beta, alpha, tau, rho, damping
):
    """Each epoch's policy under the manual's departures, and the length that each should have.

    With `shared`, the layers pool their transitions and their losses.
    """
    H, S, A, d = phi.shape
    seen, raw = list(explored), list(explored)

    def data(h):
        layers = [h] if not shared else range(H if h == H - 1 else H - 1)
        return [(*e[t][:2], e[t + 1][0] if t < H - 1 else None) for t in layers for e in seen]

    def Lambda(h):
        return np.eye(d) + sum(np.outer(phi[h, s, a], phi[h, s, a]) for s, a, _ in data(h))

    def usual_range():
        losses, digits = np.array(raw)[..., 2], len(str(len(raw)))
        below, above = max(2, digits - 1), max(2, digits)
        if shared:
            return np.sort(losses.min(axis=1))[below - 1], np.sort(losses.max(axis=1))[-above]
        return np.sort(losses, axis=0)[[below - 1, -above]]

    def spread():
        low, high = usual_range()
        return np.max(high - low)

    def clipped(episode):
        (low, high), (states, actions, losses) = usual_range(), zip(*episode, strict=True)
        losses = np.clip(losses, low - H * spread(), high + spread())
        return list(zip(states, actions, losses, strict=True))

    known = [
        (np.vecdot(phi[h] @ np.linalg.inv(Lambda(h)), phi[h]) <= rho**2).all(1) for h in range(H)
    ]
    unit = [np.linalg.lstsq(phi[h].reshape(-1, d), np.ones(S * A))[0] for h in range(H)]
    losses, bonuses = np.zeros((2, H, d + 1, d + 1))
    policies, lengths, excess, swings, last = [], [], np.zeros((H, d)), 0, None
    for episodes in epochs:
        rate = 1 / (2 * tau * spread() / eta + damping * swings / (H * min(A, d) ** 0.5))
        total = losses - bonuses
        policy = np.array([[line_5(phi[h, s], total[h], rate) for s in range(S)] for h in range(H)])
        policies.append(policy)
        strain = swings / (0.02 * spread() * H * K**0.75)
        lengths.append(max(2 * tau / max(1, strain), 4 * d))
        n, ramp = len(episodes), len(seen) / K
        raw += episodes
        episodes = list(map(clipped, episodes))
        seen += episodes

        sigma, theta, level = [], np.zeros((H, d)), np.zeros(H)
        for h in range(H):
            steps = [e[t] for e in episodes for t in (range(H) if shared else [h])]
            x, y = np.array([phi[h, s, a] for s, a, _ in steps]), np.array(steps)[:, 2]
            sigma.append((2 * tau * gamma * np.eye(d) + x.T @ x) / n)
            level[h] = usual_range()[0] if shared else usual_range()[0][h]
            prior = level[h] * unit[h] + np.exp(-n / (d * K) ** 0.5) * excess[h]
            theta[h] = prior + np.linalg.inv(sigma[h]) @ x.T @ (y - x @ prior) / n
            excess[h] = theta[h] - level[h] * unit[h]
        transitions = [data(h) for h in range(H)]
        growth = (2 * tau / n) ** (1 if is_table else 0.5)
        bonus = obme(phi, transitions, sigma, known, policy, growth * beta, ramp * alpha)
        bonuses += n * spread() * np.array(bonus)
        Q, V = np.zeros((H, S, A)), None
        for h in reversed(range(H)):
            q = theta[h].copy()
            if h < H - 1:
                q += np.linalg.inv(Lambda(h)) @ sum(phi[h, s, a] * V[t] for s, a, t in data(h))
            Q[h] = phi[h] @ q
            V = np.vecdot(policy[h], Q[h] - level[h])
            losses[h] += n * np.block([[np.zeros((d, d)), q[:, None] / 2], [q / 2, 0]])
        if last:
            gains = np.vecdot(last[0] - policy, last[1])
            swings += max(0, sum(gains[h, e[h][0]] for e in last[2] for h in range(H)))
            V = gains[-1]
            for h in reversed(range(H - 1)):
                w = np.linalg.inv(Lambda(h)) @ sum(phi[h, s, a] * V[t] for s, a, t in data(h))
                V = gains[h] + np.vecdot(policy[h], phi[h] @ w)
                lifted = np.block([[np.zeros((d, d)), w[:, None] / 2], [w / 2, 0]])
                bonuses[h] += len(last[2]) * lifted
        last = policy, Q, episodes
    return policies, lengths
