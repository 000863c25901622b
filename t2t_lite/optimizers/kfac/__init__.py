"""K-FAC (Martens and Grosse, 2015), which finds a model's layers by itself.

`graph` follows each weight to the operations that use it, and `uses` recognises those.
`registration` settles which weights share a block, `blocks` approximates each block of the Fisher
matrix, and `optimizer` steps. A body may say what its layers are with the functions of `manual`.
"""
