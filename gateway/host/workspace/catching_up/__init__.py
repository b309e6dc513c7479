"""Moves a worktree or clone that holds no work of its own to the newest commit of its base.

A channel or a DM is one conversation for ever, and would otherwise answer from the code of its
first day. `timing.py` says when to look, `comparison.py` decides whether the checkout may move,
and `mover.py` carries that out.
"""
