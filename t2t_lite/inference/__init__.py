"""Decoding and scoring with a trained model: one predictor, over several engines."""
