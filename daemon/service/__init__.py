"""The running daemon: its loop, its sockets, and what it knows beside the samples."""
