"""Decodes the text of a document, and leaves the rest as it is. Each format has one module."""
