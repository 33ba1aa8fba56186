"""The result, its files and the gate."""
