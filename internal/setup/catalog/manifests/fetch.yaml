manifest_version: 1
name: fetch
description: Fetch a web page as Markdown
source: https://github.com/modelcontextprotocol/servers
# Each request stands alone.
isolate: none
labels: [untrusted, outbound]
sandbox: {network: all}
transport:
  type: stdio
  command: uvx
  args: ["mcp-server-fetch@2026.10.24"]
  version: "2026.10.24"
post_install: >-
  It needs uv. It can reach any address, also on this computer and its network. To allow only
  some, run: talaria mcp sandbox fetch --network HOST
