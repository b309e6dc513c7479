// Node loads this before Gemini CLI. It connects each of Gemini's sessions to threadhand's MCP
// server, which Gemini would do only in a folder that it trusts, with a limit of ten minutes on a
// call, and in one-shot mode only for a server in a settings file. Trust stays as it is.
import { readFileSync, realpathSync } from "node:fs"
import { pathToFileURL } from "node:url"

const SERVER_NAME = "threadhand"
const LOOPBACK = "http://127.0.0.1:"
// How Gemini's first file imports its core library, which is bundled under a changing name.
const CORE_IMPORT = /import\("(\.\/dist-\w+\.js)"\)/
const LAUNCHER = /\/npx-cli\.js$/ // it passes our variables on to Gemini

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

// Whatever fails here, as it may in another version, Gemini goes on without our tools.
async function bestEffort(action) {
  try {
    return await action()
  } catch (error) {
    process.stderr.write(`Could not connect to threadhand's tools: ${error.message}\n`)
  }
}

// Each session has a `Config` of its own, which is initialised before its first prompt.
async function connectEachSession(program) {
  const [, path] = readFileSync(program, "utf8").match(CORE_IMPORT) ?? []
  if (!path) throw new Error("this Gemini is not laid out as npm installs it")
  const core = await import(new URL(path, pathToFileURL(program)))
  if (!core.McpClient) throw new Error("this Gemini's library has no MCP client")
  const initialize = core.Config.prototype._initialize
  core.Config.prototype._initialize = async function (...args) {
    const server = await bestEffort(() => takeOurServer(this))
    const result = await initialize.apply(this, args)
    await bestEffort(() => server && !isForbidden(this) && connect(core, this, server))
    return result
  }
}

if (ours) {
  const program = await bestEffort(() => realpathSync(process.argv[1]))
  if (!LAUNCHER.test(program)) {
    restoreEnvironment()
    await bestEffort(() => connectEachSession(program))
  }
}
