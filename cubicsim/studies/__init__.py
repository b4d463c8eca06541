"""The comparison of barriers, and its report."""
