"""The compact networks that look twice, and the paper's."""
