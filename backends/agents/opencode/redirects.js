// An OpenCode plug-in. It sends requests to the key relay for a provider that has several base
// URLs, since OpenCode's settings could only replace them all with one.

// confinement.py sets this: from the start of a URL to what takes its place.
const redirects = Object.entries(JSON.parse(process.env.THREADHAND_REDIRECTS))
const fetchDirectly = globalThis.fetch

globalThis.fetch = (target, options) => {
  const url = String(target)
  const [start, relay] = redirects.find(([start]) => url.startsWith(`${start}/`)) ?? []
  return fetchDirectly(start ? relay + url.slice(start.length) : target, options)
}

export default async () => ({})
