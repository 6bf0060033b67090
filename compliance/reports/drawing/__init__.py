"""Charts, fonts and PDF/A."""
