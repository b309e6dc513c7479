"""The only ways out of a closed sandbox: the proxy and the key relay."""
