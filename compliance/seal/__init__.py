"""Sealing a PDF, adding people's signatures, and checking both offline."""
