"""OpenCode. `plugin.js` and `redirects.js` are plug-ins that we load into it."""
