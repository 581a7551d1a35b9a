"""From a tree and data to the role of every node: `layout`, then `dependence`, then `roles`. It runs in NumPy."""
