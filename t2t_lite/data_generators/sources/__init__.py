"""Readers of what users have: lines, tables, archives and downloads."""
