"""The host side of training: tiles, workers, the run folder and results."""
