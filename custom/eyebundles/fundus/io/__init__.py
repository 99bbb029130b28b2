"""Photographs and masks in; masks and pictures out."""
