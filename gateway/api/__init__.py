"""The classes of the public Python API that the daemon itself does not use."""
