"""Other models that checks derive from the one that was written: its prior, and its replicates."""
