manifest_version: 1
name: context7
description: Look up current documentation for libraries
source: https://github.com/upstash/context7
# Each lookup stands alone.
isolate: none
labels: [untrusted]
sandbox: {network: [context7.com]}
transport:
  type: stdio
  command: npx
  args: ["-y", "@upstash/context7-mcp@4.7.1"]
  version: "4.7.1"
  env:
    CONTEXT7_API_KEY: ${MCP_CONTEXT7_API_KEY}
auth:
  type: api_key
  env:
    - name: MCP_CONTEXT7_API_KEY
      prompt: Context7 API key
      required: false
