"""`weir metrics`."""
