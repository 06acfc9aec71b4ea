"""Measuring a bundle on labelled documents."""
