"""The public functions, and what each call goes through."""
