manifest_version: 1
name: notion
description: Search and read Notion pages and databases (no longer maintained)
source: https://github.com/makenotion/notion-mcp-server
# Its calls depend only on the token.
isolate: none
labels: [private, untrusted]
sandbox: {network: [api.notion.com]}
transport:
  type: stdio
  command: npx
  args: ["-y", "@notionhq/notion-mcp-server@2.5.2"]
  version: "2.5.2"
  env:
    NOTION_TOKEN: ${MCP_NOTION_API_KEY}
auth:
  type: api_key
  env:
    - name: MCP_NOTION_API_KEY
      prompt: Notion integration token
tools:
  # The search and the query only read, although they are POST requests.
  default_enabled: ["API-get-*", "API-retrieve-*", "API-list-*", API-post-search, API-query-data-source]
post_install: >-
  The server sees only the pages that you connect to the integration in Notion. Notion no longer maintains
  this package, and recommends its hosted server: https://developers.notion.com/docs/mcp
