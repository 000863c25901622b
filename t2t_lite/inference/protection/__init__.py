"""Carries placeholders, tags and layout through a model. See `docs/real-text.md`."""
