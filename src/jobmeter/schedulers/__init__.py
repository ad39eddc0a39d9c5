"""One package for each scheduler. protocol.py says what such a package declares."""
