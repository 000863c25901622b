"""The problems that are made of a user's own files, folders or TFDS data sets."""
