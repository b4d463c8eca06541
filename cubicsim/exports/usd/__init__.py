"""The parts of a USD export. They need the extra `usd`."""
