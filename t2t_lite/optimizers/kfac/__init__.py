"""K-FAC (Martens and Grosse, 2015), with automatic layer registration.

`graph` follows each weight to the operations that use it, and `uses` recognises those.
`registration` decides which weights share a block, `blocks` approximates each block of the Fisher
matrix, and `optimizer` steps. A body can also register its layers itself, with `manual`.
"""
