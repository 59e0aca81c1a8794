"""From a request to trained tiles, on the host."""
