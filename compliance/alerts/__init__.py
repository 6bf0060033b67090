"""What alerts say, and how one is sent."""
