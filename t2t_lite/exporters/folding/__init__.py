"""Batch norms folded into the layers before them, for inference.

With a norm's statistics, `factor = scale / sqrt(variance + epsilon)` and
`shift = bias - mean * factor`. A norm that is the only reader of a linear layer's output goes into
that layer, as `kernel * factor` and `bias * factor + shift`. Any other norm becomes
`x * factor + shift`.
"""
