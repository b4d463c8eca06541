"""Contacts: finding them, and the barrier and friction forces they carry."""
