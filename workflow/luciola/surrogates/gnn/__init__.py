"""The equivariant message-passing surrogate."""
