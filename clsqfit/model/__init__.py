"""Terms, constraints and penalties as columns and rows.

Users read the coefficients a of the terms that they typed. The solver works with coefficients z of
a better-conditioned basis for the same curves, and a = T·z.
"""
