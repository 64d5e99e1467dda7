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


def practical(phi, initial_data, epochs, K, *, eta, gamma, beta, alpha, tau, rho):
    """Each epoch's policy under the manual's departures: backups, a baseline and a ramp."""
    H, S, A, d = phi.shape
    data = [list(layer) for layer in initial_data]

    def Lambda(h):
        return np.eye(d) + sum(np.outer(phi[h, s, a], phi[h, s, a]) for s, a, _ in data[h])

    known = [
        [max(x @ np.linalg.inv(Lambda(h)) @ x for x in phi[h, s]) <= rho**2 for s in range(S)]
        for h in range(H)
    ]
    unit = [np.linalg.lstsq(phi[h].reshape(-1, d), np.ones(S * A))[0] for h in range(H)]
    total, policies = np.zeros((H, d + 1, d + 1)), []
    for episodes in [*epochs, None]:
        policy = np.array([[line_5(phi[h, s], total[h], eta) for s in range(S)] for h in range(H)])
        policies.append(policy)
        if episodes is None:
            break
        ramp, theta, level = len(data[0]) / K, np.zeros((H, d)), np.zeros(H)
        for half, other in (episodes[:tau], episodes[tau:]), (episodes[tau:], episodes[:tau]):
            sigma = []
            for h in range(H):
                seen = [phi[h, visit[h][0], visit[h][1]] for visit in other]
                sigma.append(gamma * np.eye(d) + sum(np.outer(x, x) for x in seen) / tau)
                b = np.mean([episode[h][2] for episode in half])
                theta[h], level[h] = theta[h] + b * unit[h] / 2, level[h] + b / 2
                for episode in half:
                    s, a, loss = episode[h]
                    excess = loss - b * phi[h, s, a] @ unit[h]
                    theta[h] += np.linalg.inv(sigma[h]) @ phi[h, s, a] * excess / (2 * tau)
                    data[h].append((s, a, episode[h + 1][0] if h < H - 1 else None))
            total -= np.array(obme(phi, data, sigma, known, policy, beta, ramp * alpha)) / 2
        V = None
        for h in reversed(range(H)):
            q = theta[h].copy()
            if h < H - 1:
                q += np.linalg.inv(Lambda(h)) @ sum(phi[h, s, a] * V[t] for s, a, t in data[h])
            V = [policy[h, s] @ (phi[h, s] @ q - level[h]) for s in range(S)]
            total[h] += np.block([[np.zeros((d, d)), q[:, None] / 2], [q / 2, 0]])
    return policies
