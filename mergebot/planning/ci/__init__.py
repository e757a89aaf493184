"""What CI reported: `verdicts` reads it as results, `vetoes` and `failures` look closer, and `experience` learns."""
