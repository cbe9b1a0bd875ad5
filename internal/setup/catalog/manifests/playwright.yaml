manifest_version: 1
name: playwright
description: Open pages in a browser with a throwaway profile, and read them
source: https://github.com/microsoft/playwright-mcp
# The open pages belong to one client.
isolate: client
labels: [untrusted, outbound]
transport:
  type: stdio
  command: npx
  args: ["-y", "@playwright/mcp@0.0.86", "--isolated"]
  version: "0.0.86"
tools:
  default_enabled:
    - browser_navigate
    - browser_navigate_back
    - browser_tabs
    - browser_resize
    - browser_close
    - browser_snapshot
    - browser_find
    - browser_take_screenshot
    - browser_console_messages
    - browser_network_requests
    - browser_network_request
    - browser_wait_for
# With a filename, these would write a file in the client's project.
fixed:
  browser_snapshot: {filename: ""}
  browser_find: {filename: ""}
  browser_take_screenshot: {filename: ""}
  browser_console_messages: {filename: ""}
  browser_network_requests: {filename: ""}
  browser_network_request: {filename: ""}
post_install: >-
  Clicking, typing, uploading, the tools that run scripts and saving to a named file are off. It keeps its
  snapshots and screenshots in the folder .playwright-mcp.
