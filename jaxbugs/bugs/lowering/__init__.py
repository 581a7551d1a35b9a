"""From roles and a plan to the symbols of one program. `target.lower` shows the order."""
