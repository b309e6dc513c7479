"""The daemon: chat platforms, the hub that orders turns, and the host that runs them."""
