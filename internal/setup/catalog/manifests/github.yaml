manifest_version: 1
name: github
description: Read repositories, issues and pull requests on GitHub
source: https://github.com/github/github-mcp-server
# Its calls depend only on the token.
isolate: none
labels: [private, untrusted]
transport:
  type: http
  url: https://api.githubcopilot.com/mcp/readonly
auth:
  type: api_key
  env:
    - name: MCP_GITHUB_API_KEY
      prompt: GitHub personal access token
post_install: This endpoint only reads. For the tools that write, take readonly off the end of its url.
