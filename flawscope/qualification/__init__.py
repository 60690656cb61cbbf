"""Measuring a recipe against a factory's limits, for someone to sign."""
