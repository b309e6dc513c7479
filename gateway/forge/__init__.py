"""GitHub, Gitea and Forgejo. Hosts open pull requests through this, and the hub follows them."""
