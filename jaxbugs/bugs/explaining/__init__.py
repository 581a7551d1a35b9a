"""What `explain` and error messages say of a compiled model."""
