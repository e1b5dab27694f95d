"""Fit curves that must obey what you know."""
