"""Fitting bundles: the text to fit on, the heads, and the thresholds."""
