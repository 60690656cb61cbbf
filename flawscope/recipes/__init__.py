"""Making, changing and storing recipes."""
