"""The only ways out of a closed sandbox: the proxy and the key relay.

`transport/` carries connections and `hosts/` decides about them. They meet in `admission.py`.
"""
