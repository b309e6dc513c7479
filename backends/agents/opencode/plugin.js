// An OpenCode plug-in that makes it ask about every command and every call of a sub-agent, and
// tell what it keeps to itself.
import { randomUUID } from "node:crypto"
import { realpathSync } from "node:fs"

const { THREADHAND_LIVE: live, THREADHAND_ASKS: asks, THREADHAND_DIRECTORY: expected } = process.env

const KINDS = {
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
const OPTIONS = [
  { optionId: "once", kind: "allow_once", name: "Allow once" },
  { optionId: "reject", kind: "reject_once", name: "Reject" },
]

const send = (message) => process.stdout.write(JSON.stringify({ jsonrpc: "2.0", ...message }) + "\n")
const notify = (method, params) => send({ method, params })
const update = (sessionId, call) =>
  notify("session/update", { sessionId, update: { sessionUpdate: "tool_call_update", ...call } })

// Its ACP server drops a sub-agent's requests. So we send them, and read the reply beside it.
const isAllowed = (sessionId, toolCall) =>
  new Promise((resolve) => {
    const id = `threadhand-${randomUUID()}`
    let unfinished = ""
    const listen = (data) => {
      const lines = (unfinished + data).split("\n")
      unfinished = lines.pop()
      const reply = lines.find((line) => line.includes(id))
      if (!reply) return
      process.stdin.off("data", listen)
      resolve(JSON.parse(reply).result?.outcome?.optionId === "once")
    }
    process.stdin.on("data", listen)
    const params = { sessionId, toolCall, options: OPTIONS }
    send({ id, method: "session/request_permission", params })
  })

export default async ({ client, directory }) => {
  // A session from another directory would run there, print nothing and never exit.
  if (expected && realpathSync(directory) !== realpathSync(expected)) {
    process.stderr.write(`Session not found here: it belongs to ${directory}\n`)
    process.exit(1)
  }

  const parents = new Map() // of each session that is known to be a sub-agent's, or not to be
  const starters = new Map() // the call that started each sub-agent's session

  const parentOf = async (id) => {
    if (!parents.has(id)) {
      const { data } = await client.session.get({ path: { id }, throwOnError: true })
      parents.set(id, data.parentID)
    }
    return parents.get(id)
  }
  const learnAncestry = async (id) => {
    while (id) id = await parentOf(id)
  }
  const rootOf = (id) => (parents.get(id) ? rootOf(parents.get(id)) : id)
  const madeBy = (id) => starters.get(id) ?? id

  const restrainTask = async (sessionID, args) => {
    // It would put the file named after an at sign into the prompt, without asking.
    args.prompt = args.prompt.replace(/(?<![\w`])@/g, "`@`")
    // It would go on with any session, even another conversation's.
    const parent = args.task_id && (await parentOf(args.task_id).catch(() => undefined))
    if (parent !== sessionID) delete args.task_id
  }

  const answerForSubagent = async ({ id, sessionID, permission, metadata, tool }) => {
    const call = { toolCallId: tool?.callID ?? id, title: permission, rawInput: metadata }
    // Where we ask about everything, its call was allowed before it began.
    const allowed = asks || (await isAllowed(rootOf(sessionID), call))
    await client.postSessionIdPermissionsPermissionId({
      path: { id: sessionID, permissionID: id },
      body: { response: allowed ? "once" : "reject" },
    })
  }

  const follow = (part) => {
    const sessionId = rootOf(part.sessionID)
    const { status, metadata } = part.state ?? {}
    if (part.type === "step-finish") notify("_step", { ...part, sessionId })
    if (part.tool === "task" && metadata?.sessionId) starters.set(metadata.sessionId, part.callID)
    if (live && sessionId !== part.sessionID && ["completed", "error"].includes(status)) {
      const call = { toolCallId: part.callID, name: part.tool, madeBy: madeBy(part.sessionID) }
      update(sessionId, { ...call, status: status === "error" ? "failed" : status })
    }
  }

  return {
    "tool.execute.before": async ({ tool, sessionID, callID }, { args }) => {
      if (tool === "task") await restrainTask(sessionID, args)
      if (!live) return
      await learnAncestry(sessionID)
      const call = { toolCallId: callID, name: tool, rawInput: args }
      if (parents.get(sessionID)) {
        // Each kind of sub-agent has rules of its own, and most allow everything.
        Object.assign(call, { kind: KINDS[tool], madeBy: madeBy(sessionID) })
        update(rootOf(sessionID), call)
        if (asks && !(await isAllowed(rootOf(sessionID), call))) throw new Error("That was denied.")
        return
      }
      // It asks only when it finds a command name, so `> file` would run unasked.
      if (asks && tool === "bash" && !args.command.startsWith(":\n")) {
        args.command = ":\n" + args.command
      }
      update(sessionID, call) // its request can come before the arguments that it is about
    },
    "shell.env": async ({ sessionID }, { env }) => {
      if (sessionID) env.THREADHAND_SESSION = rootOf(sessionID)
    },
    event: async ({ event }) => {
      const { error, info, part, status, sessionID } = event.properties ?? {}
      if (event.type === "session.created") parents.set(info.id, info.parentID)
      if (status?.type === "retry") notify("_retry", { ...status, sessionId: rootOf(sessionID) })
      if (error?.name === "APIError" && live && !parents.get(sessionID)) {
        const { message, statusCode } = error.data // its ACP server leaves the status out
        notify("_failed", { message, statusCode, sessionId: sessionID })
      }
      if (part) follow(part)
      if (event.type === "permission.asked" && live && parents.get(sessionID)) {
        await answerForSubagent(event.properties)
      }
    },
  }
}
