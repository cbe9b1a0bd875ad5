manifest_version: 1
name: linear
description: Read issues and projects in Linear
source: https://linear.app/docs/mcp
# Its calls depend only on the sign-in.
isolate: none
labels: [private, untrusted]
transport:
  type: http
  url: https://mcp.linear.app/mcp/readonly
auth:
  type: oauth
post_install: This endpoint only reads. For the tools that write, take /readonly off the end of its url.
