"""The transforms and inferers of the glaucoma pipeline."""
