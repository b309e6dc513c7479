// An OpenCode plug-in. It makes OpenCode ask about every command and about every tool call of a
// sub-agent, and it reports the usage, retries and errors that OpenCode keeps to itself.
// With door.js, it gives each session the tools of threadhand's MCP server.
import { randomUUID } from "node:crypto"
import { realpathSync } from "node:fs"

// spec.py sets these.
const isLive = Boolean(process.env.THREADHAND_LIVE) // OpenCode is speaking ACP
const asksAboutEverything = Boolean(process.env.THREADHAND_ASKS)
const expectedDirectory = process.env.THREADHAND_DIRECTORY // only in one-shot mode
const oneShotServer = JSON.parse(process.env.THREADHAND_DOOR_SERVER ?? "{}")
const { Door } = await import(process.env.THREADHAND_DOOR_MODULE)

const NO_OP_PREFIX = ":\n" // acp.py takes it off again

const AGENTS_WITH_OUR_RULES = ["threadhand", "explore"] // config.py gives them these

const ACP_KINDS = {
  apply_patch: "edit",
  bash: "execute",
  edit: "edit",
  glob: "search",
  grep: "search",
  list: "read",
  read: "read",
  todowrite: "think",
  webfetch: "fetch",
  write: "edit",
}
const PERMISSION_OPTIONS = [
  { optionId: "once", kind: "allow_once", name: "Allow once" },
  { optionId: "reject", kind: "reject_once", name: "Reject" },
]

// Talking to threadhand, over the same pipes as OpenCode itself

function send(message) {
  process.stdout.write(JSON.stringify({ jsonrpc: "2.0", ...message }) + "\n")
}

function notify(method, params) {
  send({ method, params })
}

function reportToolCall(sessionId, toolCall) {
  const update = { sessionUpdate: "tool_call_update", ...toolCall }
  notify("session/update", { sessionId, update })
}

// Sends a request, and watches the input of OpenCode's ACP server for the reply.
function request(method, params) {
  return new Promise((resolve) => {
    const id = `threadhand-${randomUUID()}`
    let unfinishedLine = ""
    const watchForReply = (data) => {
      const lines = (unfinishedLine + data).split("\n")
      unfinishedLine = lines.pop()
      const reply = lines.find((line) => line.includes(id))
      if (!reply) return
      process.stdin.off("data", watchForReply)
      resolve(JSON.parse(reply).result)
    }
    process.stdin.on("data", watchForReply)
    send({ id, method, params })
  })
}

// OpenCode's ACP server drops a sub-agent's requests for permission, so we send them ourselves.
async function askPermission(sessionId, toolCall) {
  const params = { sessionId, toolCall, options: PERMISSION_OPTIONS }
  const result = await request("session/request_permission", params)
  return result?.outcome?.optionId === "once"
}

// The address and the token of threadhand's MCP server, if the session's prompt has tools.
async function askForServer(sessionId) {
  const server = isLive ? await request("_door", { sessionId }) : oneShotServer
  return server?.url ? server : undefined
}

// Each sub-agent has a session of its own, and threadhand knows only the one at the root.
class SessionTree {
  constructor(client) {
    this.client = client
    this.parents = new Map() // by session id; a root session's parent is undefined
    this.starters = new Map() // by a sub-agent's session id: the tool call that started it
  }

  async fetchParent(id) {
    if (!this.parents.has(id)) {
      const { data } = await this.client.session.get({ path: { id }, throwOnError: true })
      this.parents.set(id, data.parentID)
    }
    return this.parents.get(id)
  }

  async fetchAncestors(id) {
    while (id) id = await this.fetchParent(id)
  }

  isSubagent(id) {
    return Boolean(this.parents.get(id))
  }

  rootOf(id) {
    return this.isSubagent(id) ? this.rootOf(this.parents.get(id)) : id
  }

  // What names a sub-agent to threadhand: the tool call that started it, if we have seen that.
  makerOf(id) {
    return this.starters.get(id) ?? id
  }
}

// Before a tool runs

// Changes the arguments of the `task` tool, which starts a sub-agent.
async function restrainTask(sessions, sessionID, args) {
  // OpenCode would put the file named after an at sign into the prompt, without asking.
  args.prompt = args.prompt.replace(/(?<![\w`])@/g, "`@`")
  // It would go on with any session that `task_id` names, even another conversation's.
  let parent
  if (args.task_id) parent = await sessions.fetchParent(args.task_id).catch(() => undefined)
  if (parent !== sessionID) delete args.task_id
}

function beforeMainAgentTool(sessionID, toolCall) {
  const args = toolCall.rawInput
  // OpenCode asks only when it finds a command's name, so `> file` would run unasked.
  if (asksAboutEverything && toolCall.name === "bash" && !args.command.startsWith(NO_OP_PREFIX)) {
    args.command = NO_OP_PREFIX + args.command
  }
  // Its own request for permission can arrive before the arguments that it is about.
  reportToolCall(sessionID, toolCall)
}

// Each kind of sub-agent has rules of its own, and most allow everything. So we do the asking.
async function beforeSubagentTool(sessions, sessionID, toolCall) {
  const rootId = sessions.rootOf(sessionID)
  const described = {
    ...toolCall,
    kind: ACP_KINDS[toolCall.name],
    madeBy: sessions.makerOf(sessionID),
  }
  reportToolCall(rootId, described)
  if (!asksAboutEverything) return
  const isAllowed = await askPermission(rootId, described)
  if (!isAllowed) throw new Error("That was denied.")
}

// OpenCode's configuration

// It merges an agent's rules from all its files, tool by tool. So a file that allows one tool would
// outrank our rule for every tool, and an agent can write such a file.
function restoreOurRules(config) {
  const ours = JSON.parse(process.env.OPENCODE_CONFIG_CONTENT).agent
  for (const name of AGENTS_WITH_OUR_RULES) {
    const rules = ours[name]?.permission
    if (rules) config.agent[name].permission = rules
  }
}

// OpenCode's events

// A part is a piece of a message, such as a tool call or the end of a model request.
function followPart(sessions, part) {
  const rootId = sessions.rootOf(part.sessionID)
  const { status, metadata } = part.state ?? {}
  if (part.type === "step-finish") {
    notify("_step", { ...part, sessionId: rootId })
  }
  if (part.tool === "task" && metadata?.sessionId) {
    sessions.starters.set(metadata.sessionId, part.callID)
  }
  const hasEnded = status === "completed" || status === "error"
  if (isLive && sessions.isSubagent(part.sessionID) && hasEnded) {
    reportToolCall(rootId, {
      toolCallId: part.callID,
      name: part.tool,
      madeBy: sessions.makerOf(part.sessionID),
      status: status === "error" ? "failed" : "completed",
    })
  }
}

// A sub-agent whose own rules ask about a tool call would otherwise wait for ever.
async function answerSubagent(client, sessions, { id, sessionID, permission, metadata, tool }) {
  const toolCall = { toolCallId: tool?.callID ?? id, title: permission, rawInput: metadata }
  // Where we ask about everything, this tool call was allowed before it began.
  const isAllowed =
    asksAboutEverything || (await askPermission(sessions.rootOf(sessionID), toolCall))
  await client.postSessionIdPermissionsPermissionId({
    path: { id: sessionID, permissionID: id },
    body: { response: isAllowed ? "once" : "reject" },
  })
}

async function onEvent(client, sessions, door, event) {
  const { error, info, part, status, sessionID } = event.properties ?? {}
  if (event.type === "session.created") {
    sessions.parents.set(info.id, info.parentID)
  }
  if (status?.type === "idle") {
    door.leave(sessionID)
  }
  if (status?.type === "retry") {
    notify("_retry", { ...status, sessionId: sessions.rootOf(sessionID) })
  }
  if (error?.name === "APIError" && isLive && !sessions.isSubagent(sessionID)) {
    const { message, statusCode } = error.data // the ACP server leaves the status out
    notify("_failed", { message, statusCode, sessionId: sessionID })
  }
  if (part) {
    followPart(sessions, part)
  }
  if (event.type === "permission.asked" && isLive && sessions.isSubagent(sessionID)) {
    await answerSubagent(client, sessions, event.properties)
  }
}

export default async ({ client, directory }) => {
  // A session from another directory would run there, print nothing and never exit.
  if (expectedDirectory && realpathSync(directory) !== realpathSync(expectedDirectory)) {
    process.stderr.write(`Session not found here: it belongs to ${directory}\n`)
    process.exit(1)
  }

  const sessions = new SessionTree(client)
  const door = new Door(client)
  return {
    config: async (config) => restoreOurRules(config),
    "chat.message": async ({ sessionID }) => {
      await sessions.fetchAncestors(sessionID)
      if (sessions.isSubagent(sessionID)) return // it uses its root's connection
      await door.enter(sessionID, await askForServer(sessionID))
    },
    "chat.params": async ({ sessionID, message }) => {
      door.hideForeignTools(sessions.rootOf(sessionID), message)
    },
    "tool.execute.before": async ({ tool, sessionID, callID }, { args }) => {
      await sessions.fetchAncestors(sessionID)
      if (door.isForeign(sessions.rootOf(sessionID), tool)) throw new Error("No such tool.")
      if (tool === "task") await restrainTask(sessions, sessionID, args)
      if (!isLive) return
      const toolCall = { toolCallId: callID, name: tool, rawInput: args }
      if (sessions.isSubagent(sessionID)) {
        await beforeSubagentTool(sessions, sessionID, toolCall)
      } else {
        beforeMainAgentTool(sessionID, toolCall)
      }
    },
    "shell.env": async ({ sessionID }, { env }) => {
      if (sessionID) env.THREADHAND_SESSION = sessions.rootOf(sessionID)
    },
    event: ({ event }) => onEvent(client, sessions, door, event),
  }
}
