"""The record of a fit, its JSON, and what can be computed from it alone."""
