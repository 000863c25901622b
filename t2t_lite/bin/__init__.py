"""One thin binary per command: parse flags, call the library."""
