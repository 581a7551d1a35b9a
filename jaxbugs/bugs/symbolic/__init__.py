"""Arrays that are not computed yet, and the programs that compute them. Analysis and lowering both use them."""
