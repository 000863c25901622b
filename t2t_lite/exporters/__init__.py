"""Our models for other runtimes, and batch norms folded away."""
