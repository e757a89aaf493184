"""A stand-in for GitHub, and the simulation and the demo that run on it. The bot imports none of this."""
