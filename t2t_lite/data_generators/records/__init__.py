"""From samples to records on disk, with an account of each, and back."""
