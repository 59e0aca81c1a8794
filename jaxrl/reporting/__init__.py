"""Statistics, summaries and plots of plain arrays."""
