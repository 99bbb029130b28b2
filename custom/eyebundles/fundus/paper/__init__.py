"""The networks and recipe of Hervella et al. (2022)."""
