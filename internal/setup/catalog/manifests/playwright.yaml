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
overrides:
  # A data: or javascript: URL would run a script of the caller's.
  browser_navigate: {require: {url: {pattern: "^https?://"}}}
  browser_tabs: {fixed: {url: ""}}
  # With a filename, these would write a file in the client's project.
  browser_snapshot: {fixed: {filename: ""}}
  browser_find: {fixed: {filename: ""}}
  browser_take_screenshot: {fixed: {filename: ""}}
  browser_console_messages: {fixed: {filename: ""}}
  browser_network_requests: {fixed: {filename: ""}}
  browser_network_request: {fixed: {filename: ""}}
post_install: >-
  Clicking, typing, uploading, running scripts and saving to a named file are off. It keeps its
  snapshots and screenshots in the folder .playwright-mcp.
