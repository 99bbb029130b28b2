"""The transforms and inferers of the drusen pipeline."""
