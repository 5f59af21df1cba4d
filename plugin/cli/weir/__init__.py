"""The one-shot commands of weir."""
