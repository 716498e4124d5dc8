"""What `init` does: look at a user's files, and work out the settings that build them."""
