"""Goes from a function to all the code and state that it can reach, and runs none of it."""
