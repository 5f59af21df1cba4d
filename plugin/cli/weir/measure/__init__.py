"""weir offload measure."""
