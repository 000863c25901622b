"""Reads trained models: from Tensor2Tensor, the Hugging Face hub, or t2t-lite itself."""
