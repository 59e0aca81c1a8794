"""Mazes: their rules, maps and exact solutions."""
