"""What sensors send, from bytes to millimetres. Nothing here does I/O."""
