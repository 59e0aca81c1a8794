"""One run, as pure functions: its experiment, its loop and its evaluation."""
