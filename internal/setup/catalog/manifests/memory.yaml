manifest_version: 1
name: memory
description: A knowledge graph that lasts between conversations
source: https://github.com/modelcontextprotocol/servers
# The graph is one file, in which several processes would overwrite one another's changes.
isolate: none
labels: [private]
# It saves the graph by renaming a new file, so it needs that file's folder.
sandbox: {write: ["${MEMORY_FILE_PATH}/.."]}
transport:
  type: stdio
  command: npx
  args: ["-y", "@modelcontextprotocol/server-memory@2026.8.31"]
  version: "2026.8.31"
auth:
  env:
    # Left to itself the server writes into the npx cache, where an upgrade loses it.
    - name: MEMORY_FILE_PATH
      prompt: The file that keeps the graph
      secret: false
      default: ${userHome}/.mcp-memory/graph.jsonl
tools:
  default_excluded: ["delete_*"]
