"""The stage that joins the features into a version."""
