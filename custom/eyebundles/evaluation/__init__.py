"""Scores that both bundles share."""
