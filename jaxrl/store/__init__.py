"""The run folder. `docs/run-folder.md` gives its format."""
