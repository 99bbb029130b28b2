"""The networks and recipe of Asgari et al. (2019)."""
