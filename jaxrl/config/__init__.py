"""Experiments by name and as data: the catalog, descriptions, presets and TOML."""
