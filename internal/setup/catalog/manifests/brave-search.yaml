manifest_version: 1
name: brave-search
description: Search the web, news, images and places with Brave
source: https://github.com/brave/brave-search-mcp-server
# Each search stands alone.
isolate: none
labels: [untrusted]
sandbox: {network: [api.search.brave.com]}
transport:
  type: stdio
  command: npx
  args: ["-y", "@brave/brave-search-mcp-server@2.1.4"]
  version: "2.1.4"
  env:
    BRAVE_API_KEY: ${MCP_BRAVE_SEARCH_API_KEY}
auth:
  type: api_key
  env:
    - name: MCP_BRAVE_SEARCH_API_KEY
      prompt: Brave Search API key
