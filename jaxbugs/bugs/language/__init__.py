"""The BUGS language: its grammar, its dialects, and its functions and distributions."""
