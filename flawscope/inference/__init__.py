"""The steps that take one frame to its result."""
