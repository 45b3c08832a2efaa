"""Test functions on the unit cube, with exact Sobol indices for some."""

import numpy as np


def ishigami(u):
    a, b, c = (2 * np.pi * (u - 0.5)).T
    return np.sin(a) * (1 + 0.1 * c**4) + 7 * np.sin(b) ** 2


G_WEIGHTS = np.array([0, 1, 4.5, 9, 99, 99, 99])


def g_function(u):
    return ((np.abs(4 * u - 2) + G_WEIGHTS) / (1 + G_WEIGHTS)).prod(axis=1)


def borehole(u):
    low = np.array([0.05, 100, 63070, 990, 63.1, 700, 1120, 9855])
    high = np.array([0.15, 50000, 115600, 1110, 116, 820, 1680, 12045])
    rw, r, tu, hu, tl, hl, length, kw = (low + u * (high - low)).T
    q = np.log(r / rw)
    return 2 * np.pi * tu * (hu - hl) / (q * (1 + tu / tl) + 2 * length * tu / (rw**2 * kw))


def piston(u):
    low = np.array([30, 0.005, 0.002, 1000, 90000, 290, 340])
    high = np.array([60, 0.02, 0.01, 5000, 110000, 296, 360])
    mass, area, v0, k, p0, ta, t0 = (low + u * (high - low)).T
    force, gas = p0 * area + 19.62 * mass - k * v0 / area, p0 * v0 * ta / t0
    volume = area / (2 * k) * (np.sqrt(force**2 + 4 * k * gas) - force)
    return 2 * np.pi * np.sqrt(mass / (k + area**2 * gas / volume**2))


def kink(u):
    return np.abs(u[:, 0] + u[:, 1] - u[:, 2] - 0.4) + 0.5 * u[:, 3]


def step(u):
    return (u[:, 0] + 0.5 * u[:, 1] > 0.7) + 0.5 * np.sin(3 * u[:, 2])


def noisy(u):
    a, b, c, d, e = u.T[:5]
    noise = np.random.default_rng(u[0].view(np.uint64)).standard_normal(len(u))
    return 10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e + noise


def many_inputs(u):
    sizes = 0.8 ** np.arange(30)
    return np.sin(3 * u) @ sizes + np.exp(u @ sizes / 2)


def peak(u):
    return 1 / (1 + 20 * ((u - 0.4) ** 2).sum(axis=1))


INPUTS = {ishigami: 3, g_function: 7, borehole: 8, piston: 7}
INPUTS |= {kink: 4, step: 3, noisy: 6, many_inputs: 30, peak: 4}


def latin_hypercube(runs, inputs, seed):
    rng = np.random.default_rng(seed)
    return np.column_stack(
        [(rng.permutation(runs) + rng.random(runs)) / runs for _ in range(inputs)]
    )


def exact_indices(function):
    """First-order and total: in closed form for the g-function, else by tensor quadrature."""
    if function is g_function:
        parts = 1 / (3 * (1 + G_WEIGHTS) ** 2)
        whole = np.prod(1 + parts)
        return np.array([parts, parts * whole / (1 + parts)]) / (whole - 1)
    orders = {ishigami: [40] * 3, borehole: [8, 40, 3, 2, 4, 2, 6, 4]}[function]
    rules = [np.polynomial.legendre.leggauss(order) for order in orders]
    grid = np.meshgrid(*((nodes + 1) / 2 for nodes, _ in rules), indexing="ij")
    values = function(np.column_stack([axis.ravel() for axis in grid])).reshape(orders)

    def average(array, axes):
        for axis in axes:
            array = np.average(array, axis, rules[axis][1], keepdims=True)
        return array

    axes = set(range(len(orders)))
    values = values - average(values, axes)
    first = [average(average(values, axes - {i}) ** 2, [i]).item() for i in axes]
    total = [average((values - average(values, [i])) ** 2, axes).item() for i in axes]
    return np.array([first, total]) / average(values**2, axes).item()
