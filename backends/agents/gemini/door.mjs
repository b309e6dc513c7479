// Node loads this before Gemini CLI. It connects each of Gemini's sessions to threadhand's MCP
// server, which Gemini would do only in a folder that it trusts, with a limit of ten minutes on a
// call, and in one-shot mode only for a server in a settings file. Trust stays as it is.
import { readFileSync, realpathSync } from "node:fs"
import { pathToFileURL } from "node:url"

const SERVER_NAME = "threadhand"
const LOOPBACK = "http://127.0.0.1:"
// How Gemini's first file imports its core library, which is bundled under a changing name.
const CORE_IMPORT = /import\("(\.\/dist-\w+\.js)"\)/

// door.py sets this. The commands that Gemini runs must inherit neither it nor this file.
const ours = JSON.parse(process.env.THREADHAND_DOOR ?? "null")

function restoreEnvironment() {
  delete process.env.THREADHAND_DOOR
  if (ours.nodeOptions) process.env.NODE_OPTIONS = ours.nodeOptions
  else delete process.env.NODE_OPTIONS
}

// Our server for this session, if it has one. Gemini itself then starts none of that name.
function takeOurServer(config) {
  const { [SERVER_NAME]: named, ...others } = config.getMcpServers() ?? {}
  config.setMcpServers(others)
  // Over ACP it comes with the session, and has replaced any of that name in the settings.
  const { httpUrl, headers } = ours.server ?? named ?? {}
  if (!httpUrl?.startsWith(LOOPBACK)) return undefined
  return { httpUrl, headers, timeout: ours.timeout }
}

// What the user's settings and an organisation's say about MCP servers holds for ours too.
function isForbidden(config) {
  const listed = config.getRemoteAdminSettings()?.mcpSetting?.mcpConfig?.mcpServers ?? {}
  const isUnlisted = Object.keys(listed).length > 0 && !(SERVER_NAME in listed)
  const isBlocked = config.getMcpClientManager().isBlockedBySettings(SERVER_NAME)
  return !config.getMcpEnabled() || isUnlisted || isBlocked
}

async function connect(core, config, server) {
  const workspace = config.getWorkspaceContext()
  const client = new core.McpClient(SERVER_NAME, server, workspace, config, false, "1")
  await client.connect()
  await client.discoverInto(config, {
    toolRegistry: config.getToolRegistry(),
    promptRegistry: config.getPromptRegistry(),
    resourceRegistry: config.getResourceRegistry(),
  })
  await config.getGeminiClient().setTools()
}

// Each session has a `Config` of its own, which is initialised before its first prompt.
function connectEachSession(core) {
  const initialize = core.Config.prototype._initialize
  core.Config.prototype._initialize = async function () {
    const server = takeOurServer(this)
    await initialize.call(this)
    try {
      if (server && !isForbidden(this)) await connect(core, this, server)
    } catch (error) {
      process.stderr.write(`Could not connect to threadhand's tools: ${error.message}\n`)
    }
  }
}

function coreLibraryUrl() {
  try {
    const program = realpathSync(process.argv[1])
    const source = readFileSync(program, "utf8")
    if (!source.includes("GEMINI_CLI")) return undefined // a launcher, such as npx
    const [, path] = source.match(CORE_IMPORT)
    return new URL(path, pathToFileURL(program))
  } catch {
    return undefined // a Gemini that is laid out otherwise
  }
}

const url = ours && coreLibraryUrl()
if (url) {
  restoreEnvironment()
  const core = await import(url)
  if (core.McpClient && core.Config?.prototype.setMcpServers) connectEachSession(core)
}
