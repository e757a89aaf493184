"""What CI reported, read as results. Start at `verdicts`."""
