"""Torch modules and their training. Inspecting and serving never import this package."""
