// An OpenCode plug-in that makes it ask about every command, and tell what it keeps to itself.
import { realpathSync } from "node:fs"

const { THREADHAND_ASKS: asks, THREADHAND_DIRECTORY: expected } = process.env

const notify = (method, params) =>
  process.stdout.write(JSON.stringify({ jsonrpc: "2.0", method, params }) + "\n")

export default async ({ directory }) => {
  // A session from another directory would run there, print nothing and never exit.
  if (expected && realpathSync(directory) !== realpathSync(expected)) {
    process.stderr.write(`Session not found here: it belongs to ${directory}\n`)
    process.exit(1)
  }
  return {
    "tool.execute.before": async ({ tool, sessionID, callID }, { args }) => {
      if (!asks) return
      // It asks only when it finds a command name, so `> file` would run unasked.
      if (tool === "bash" && !args.command.startsWith(":\n")) args.command = ":\n" + args.command
      // Its request can come before the arguments that it is about.
      const update = { sessionUpdate: "tool_call_update", toolCallId: callID, name: tool }
      notify("session/update", { sessionId: sessionID, update: { ...update, rawInput: args } })
    },
    "shell.env": async ({ sessionID }, { env }) => {
      if (sessionID) env.THREADHAND_SESSION = sessionID
    },
    event: async ({ event }) => {
      const { part, status, sessionID } = event.properties ?? {}
      if (status?.type === "retry") notify("_retry", { ...status, sessionId: sessionID })
      if (part?.type === "step-finish") notify("_step", { ...part, sessionId: part.sessionID })
    },
  }
}
