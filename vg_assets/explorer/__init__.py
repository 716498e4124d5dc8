"""The pages at `/explore`: every row of every version, on the UI's port."""
