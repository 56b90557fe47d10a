"""Logs in which one unit has several rows, and their intervals worked out in plain Python."""

import math
from collections import defaultdict
from itertools import product
from statistics import NormalDist

import numpy as np
import polars as pl

Z = NormalDist().inv_cdf(0.975)
# By the label and the prediction, in the order tp, fp, tn, fn.
CELLS = [(True, True), (False, True), (False, False), (True, False)]


def make_units(*units):
    """A log with these cells (tp, fp, tn, fn) for each user."""
    rows = [
        (user, *cell)
        for user, sizes in enumerate(units)
        for cell, size in zip(CELLS, sizes, strict=True)
        for _ in range(size)
    ]
    return pl.DataFrame(rows, ["user", "label", "prediction"], orient="row")


def clustered_log(seed, users=300, rows=1500):
    """A user is mostly of one class and tends to be easy or hard, and has rows in any country and on any day."""
    rng = np.random.default_rng(seed)
    user = rng.integers(0, users, rows)
    label = (rng.random(users) < 0.3)[user] ^ (rng.random(rows) < 0.05)
    ease = rng.beta(2, 0.7, users)[user]
    return pl.DataFrame(
        {
            "user": user,
            "country": rng.choice(["BR", "DE"], rows),
            "age": rng.integers(18, 80, rows),
            "version": rng.choice(["v1", "v2"], rows),
            "day": pl.Series(rng.integers(18_322, 18_325, rows), dtype=pl.Int32).cast(pl.Date),
            "label": label,
            "prediction": label ^ (rng.random(rows) > ease),
            "old": label ^ (rng.random(rows) > rng.beta(2, 1, users)[user]),
            "score": rng.random(rows),
            "w": rng.lognormal(0, 0.5, rows),
        }
    )


def compute_margins(log, formula, columns=("label", "prediction"), weight=None):
    """The margins below and above `formula`, which takes each cell's weight by the values of these boolean columns.

    Every cell that it reads must have rows.
    """
    cells = list(product((True, False), repeat=len(columns)))
    by_user, squares = defaultdict(lambda: np.zeros(len(cells))), np.zeros(len(cells))
    for number, row in enumerate(log.iter_rows(named=True)):
        index, amount = cells.index(tuple(row[name] for name in columns)), row[weight] if weight else 1.0
        by_user[("none", number) if row["user"] is None else row["user"]][index] += amount
        squares[index] += amount**2
    units = np.array(list(by_user.values()))
    totals = units.sum(axis=0)

    def change(index, new):
        moved = totals.copy()
        moved[index] = new
        return formula(dict(zip(cells, moved, strict=True))) - formula(dict(zip(cells, totals, strict=True)))

    slopes = np.array([change(index, total * 1.000001) / (total * 1e-6) for index, total in enumerate(totals)])
    effective = (abs(slopes) @ totals) ** 2 / ((units @ abs(slopes)) ** 2).sum()
    effect = ((units @ slopes) ** 2).sum() / (slopes**2 @ squares)
    effect = max(1, effect * effective * math.expm1(Z**2 / (effective - 1.5)) / Z**2)
    is_read = slopes != 0
    rows_of_unit = units[:, is_read] @ (totals / squares)[is_read]
    effect = min(effect, max((rows_of_unit @ units / totals)[is_read]))

    moves = []
    for index, cell in enumerate(cells):
        same_label = [other[0] == cell[0] for other in cells]
        shift = Z**2 / 2 * effect * squares[same_label].sum() / totals[same_label].sum()
        upper = totals[index] + shift + math.sqrt(Z**2 * effect * squares[index] + shift**2)
        moves.append([0, change(index, upper), change(index, totals[index] ** 2 / upper)])
    return math.hypot(*map(min, moves)), math.hypot(*map(max, moves))


def f1(cells):
    return 2 * cells[True, True] / (2 * cells[True, True] + cells[True, False] + cells[False, True])


def recall(cells):
    return cells[True, True] / (cells[True, True] + cells[True, False])


def get_margins(row, name, value=None):
    value = row[name] if value is None else value
    return value - row[f"{name}_low"], row[f"{name}_high"] - value
