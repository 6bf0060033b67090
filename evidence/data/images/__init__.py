"""From a user's image file to bare pixels."""
