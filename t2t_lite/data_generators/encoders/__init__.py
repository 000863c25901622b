"""Encoders of images, audio, numbers and hub vocabularies, and the storage of all encoders."""
