"""The discrete states, in groups, and the treatment that each group gets. It runs in NumPy."""
