"""The user's own program: running it, racing configs inside it, and timing our files in it."""
