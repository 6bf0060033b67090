"""Calling a chat model, whatever serves it."""

from registry.chat.client import ChatClient

__all__ = ["ChatClient"]
