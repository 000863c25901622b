"""The algorithms behind `SubwordTextEncoder`: escaping, segmentation and vocabulary learning."""
