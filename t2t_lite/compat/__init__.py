"""Runs code that was written for Tensor2Tensor."""
