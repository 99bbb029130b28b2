"""Labels, augmentation and losses."""
