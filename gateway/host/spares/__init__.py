"""Spares: checkouts that are kept ready, with their agents started, for conversations to come.

A spare is made just as a new conversation's checkout is, under a name that no conversation has.
A conversation that is given it goes by that name on this host from then on, so nothing is moved.
"""
