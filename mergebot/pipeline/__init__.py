"""What runs inside a user's CI. It needs a checkout, and neither GitHub nor the bot."""
