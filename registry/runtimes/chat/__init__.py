"""Calling a chat model, whatever serves it."""

from registry.runtimes.chat.client import ChatClient

__all__ = ["ChatClient"]
