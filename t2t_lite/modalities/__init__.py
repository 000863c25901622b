"""A kind of data to vectors and back, with its loss."""
