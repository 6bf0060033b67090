"""Delivering alerts from the outbox, repeating them, and raising those about the service itself."""
