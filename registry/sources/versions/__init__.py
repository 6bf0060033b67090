"""A version's facts and files, read without loading anything."""
