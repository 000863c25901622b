"""Batch norm folding: merges each batch norm into the layer before it, for inference.

With a norm's statistics, `factor = scale / sqrt(variance + epsilon)` and
`shift = bias - mean * factor`. A norm that is the only consumer of a linear layer's output is
folded into that layer, as `kernel * factor` and `bias * factor + shift`. Any other norm becomes
`x * factor + shift`.
"""
