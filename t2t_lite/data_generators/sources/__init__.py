"""Readers of lines, tables, archives and downloads. They import no problem and no encoder."""
