"""What scores share. Each summary is computed once, for all the scores that ask for it."""
