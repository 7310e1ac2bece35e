"""Modules, profiles and their weights."""
