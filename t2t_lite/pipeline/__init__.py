"""Records to batches: length limits, order and bucketing."""
