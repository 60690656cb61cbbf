"""Accuracy on labelled folders."""
