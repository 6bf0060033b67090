"""Readers of users' files: tables, images, JSON Lines and YAML."""
