"""Raw data to records: the line reader, encoders, problems and the record writer."""
