"""The release, which saved results record."""

__version__ = "0.2.0"
