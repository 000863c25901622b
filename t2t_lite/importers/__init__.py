"""Trained models of any origin, as ours: Tensor2Tensor's, the hub's and our own."""
