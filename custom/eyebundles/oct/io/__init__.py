"""Scans and labels in; masks, tables and pictures out."""
