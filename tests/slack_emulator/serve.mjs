// usage: node serve.mjs LIBRARY PORT SEED_AS_JSON
// Prints its address, and serves until its input closes. The package's own command needs a newer
// Node.js than the other tools do, but its library does not.
import { pathToFileURL } from "node:url";

const [library, port, seed] = process.argv.slice(2);
const { createEmulator } = await import(pathToFileURL(library));
const emulator = await createEmulator({
  service: "slack",
  hostname: "127.0.0.1",
  port: Number(port),
  baseUrl: `http://127.0.0.1:${port}`,
  seed: { slack: JSON.parse(seed) },
});
console.log(emulator.url);
process.stdin.on("end", () => process.exit()).resume();
