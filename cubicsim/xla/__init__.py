"""Compiling once: programs that are kept on disk, and the calls that use them."""
