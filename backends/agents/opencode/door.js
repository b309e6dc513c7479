// A part of our OpenCode plug-in. It connects sessions to threadhand's MCP server.
//
// OpenCode keeps MCP servers for a directory, and offers them to every session there. Each of our
// sessions has its own token and its own tools. So while a session works it holds a connection
// alone, and is neither shown nor allowed the tools of any other.

const SERVER_NAME = "threadhand"
// OpenCode calls a tool `SERVER_TOOL`. acp.py knows these names too.
const OUR_TOOL = /^((?:t\d+-)?threadhand)_/

class Connection {
  constructor(number) {
    this.name = number === 1 ? SERVER_NAME : `t${number}-${SERVER_NAME}`
    this.holder = undefined // the id of the session that is using it
    this.connectedWith = undefined // the server's address and token, as JSON
  }
}

export class Door {
  constructor(client) {
    this.client = client
    this.connections = []
  }

  // A session's prompt begins. `server` is undefined if it has no tools.
  async enter(sessionId, server) {
    this.leave(sessionId)
    if (!server) return
    const wanted = JSON.stringify(server)
    const connection = this.freeConnection(wanted)
    connection.holder = sessionId
    if (connection.connectedWith === wanted) return
    connection.connectedWith = undefined
    if (await this.connect(connection.name, server)) connection.connectedWith = wanted
  }

  // Whether it worked. If not, the prompt goes on without our tools.
  async connect(name, server) {
    try {
      const config = { type: "remote", oauth: false, ...server }
      const { data } = await this.client.mcp.add({ body: { name, config } })
      return data[name].status === "connected"
    } catch {
      return false
    }
  }

  leave(sessionId) {
    const connection = this.connections.find(({ holder }) => holder === sessionId)
    if (connection) connection.holder = undefined
  }

  // Whether a tool has one of our names without being this session's own.
  isForeign(sessionId, tool) {
    const [, name] = tool.match(OUR_TOOL) ?? []
    if (!name) return false
    const connection = this.connections.find((each) => each.name === name)
    return !(connection?.holder === sessionId && connection.connectedWith)
  }

  // OpenCode leaves out of a request each tool for which the message's `tools` says false.
  hideForeignTools(sessionId, message) {
    if (!message) return // in another version. The plug-in refuses a call to them all the same.
    const get = (chosen, tool) =>
      typeof tool === "string" && this.isForeign(sessionId, tool) ? false : chosen[tool]
    message.tools = new Proxy({ ...message.tools }, { get })
  }

  // One that has the token already saves connecting, and keeps the tools' names as they were.
  freeConnection(wanted) {
    const free = this.connections.filter(({ holder }) => !holder)
    const found = free.find(({ connectedWith }) => connectedWith === wanted) ?? free[0]
    if (found) return found
    const added = new Connection(this.connections.length + 1)
    this.connections.push(added)
    return added
  }
}
