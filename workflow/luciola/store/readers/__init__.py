"""Users' files in, frames out. A frame that cannot be used carries the reason as its `error`."""
