"""OpenCode. `plugin.js` is a plug-in that we load into it."""
