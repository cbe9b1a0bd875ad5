manifest_version: 1
name: microsoft-learn
description: Search Microsoft's documentation
source: https://github.com/MicrosoftDocs/mcp
transport:
  type: http
  url: https://learn.microsoft.com/api/mcp
