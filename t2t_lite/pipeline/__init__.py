"""Records to batches: length limits, order, mixing, augmentation, bucketing and packing."""
