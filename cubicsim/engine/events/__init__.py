"""What happens at an instant, and has a solved substep taken again."""
