"""Image files, atomic writes and the cache."""
