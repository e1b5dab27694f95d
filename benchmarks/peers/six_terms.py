"""Gavin's six terms and two constraints, as each peer script would spell them out."""

import numpy as np

ROWS = np.array([[1, 5, 0, -1, np.exp(-5), 5**2.5], [0, 1, np.pi, 0, -1, 0]])
VALUES = np.array([11.0, 0.0])


def design(x):
    terms = [np.ones_like(x), x, np.sin(np.pi * x), np.cos(np.pi * x), np.exp(-x), x**2.5]
    return np.array(terms).T
