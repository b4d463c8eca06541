"""The package's version, which is also written into run folders."""

VERSION = "0.1.0"
