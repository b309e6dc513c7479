"""Runs turns on other machines, through Temporal. See docs/scale-out.md.

The hub's side is `runner` (with `roster` and `remote`), and a worker's is `worker` (with
`presence`, `hosted` and `workflows`). They share `wire` and `link`.
"""
