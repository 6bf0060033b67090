"""What chat and scoring endpoints share: the transport, credentials, limits and one retry policy."""
