"""Photographs and their labels, as they lie on disk."""
