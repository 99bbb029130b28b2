"""Files as arrays and rows, with no eye science."""
