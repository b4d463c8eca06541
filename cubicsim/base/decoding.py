"""Turning a file's bytes into text."""

import json


def decoded(data: bytes) -> str:
    """UTF-8, 16 or 32, with or without a byte-order mark, or else a Western code page."""
    from bs4 import UnicodeDammit

    encodings = [json.detect_encoding(data), "cp1252", "latin-1"]
    return UnicodeDammit(data, user_encodings=encodings).unicode_markup or ""
