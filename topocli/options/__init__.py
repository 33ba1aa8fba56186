"""Every option, declared once. Flags, keywords, docstrings and settings all come from here."""
