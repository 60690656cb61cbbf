"""Deriving from a recipe all that inspection needs: the fitted checks and their thresholds."""
