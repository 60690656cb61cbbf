"""Networks as data: presets, tensors, heads and weights."""
