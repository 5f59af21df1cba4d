"""`weir top`."""
