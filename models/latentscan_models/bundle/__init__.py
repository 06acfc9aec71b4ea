"""A bundle: its manifest, its weights, and the ones that ship."""
