"""What is asked of mazes alone."""
