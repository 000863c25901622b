"""Writes samples to TFRecord shards, with an index and statistics, and reads them back."""
