"""Raw data to TFRecord shards: problems, their encoders, and the record writer."""
