manifest_version: 1
name: sequential-thinking
description: A scratchpad for working through a problem in steps
source: https://github.com/modelcontextprotocol/servers
# It has no isolate. Its history of thoughts should not be shared between editors, but that does not
# justify a process for each HTTP session.
sandbox: true
transport:
  type: stdio
  command: npx
  args: ["-y", "@modelcontextprotocol/server-sequential-thinking@2026.8.31"]
  version: "2026.8.31"
