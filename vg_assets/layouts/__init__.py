"""Where each kind of trainer expects to find the rows. docs/format.md describes the results."""
