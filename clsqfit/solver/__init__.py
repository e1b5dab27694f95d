"""Least squares on arrays alone.

Every fit is one problem in the working coefficients z, with parts left empty:

    minimise ‖Rz − c‖² + λ‖Dz‖²   subject to   Az = b,   Gz ≥ h,   z ∈ span(S)

R and c come from the rows by QR (`triangle`), so no step squares the condition number.
"""
