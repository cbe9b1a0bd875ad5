manifest_version: 1
name: chrome-devtools
description: Inspect a page's console, network and performance in Chrome
source: https://github.com/ChromeDevTools/chrome-devtools-mcp
# The open pages belong to one client.
isolate: client
labels: [untrusted, outbound]
transport:
  type: stdio
  command: npx
  # The last two remove navigate_page's initScript, and refuse javascript:, data: and file: URLs.
  args: ["-y", "chrome-devtools-mcp@1.13.0", "--isolated", "--no-usage-statistics", "--no-performance-crux",
    "--no-javascript-evaluation", "--no-file-navigations"]
  version: "1.13.0"
  env:
    CHROME_DEVTOOLS_MCP_NO_UPDATE_CHECKS: "1"
tools:
  default_enabled:
    - new_page
    - navigate_page
    - select_page
    - list_pages
    - close_page
    - resize_page
    - wait_for
    - take_snapshot
    - take_screenshot
    - get_css_styles
    - list_console_messages
    - get_console_message
    - list_network_requests
    - get_network_request
    - performance_start_trace
    - performance_stop_trace
    - performance_analyze_insight
# With a path, these would write a file in the client's project.
overrides:
  take_snapshot: {fixed: {filePath: ""}}
  take_screenshot: {fixed: {filePath: ""}}
  get_network_request: {fixed: {requestFilePath: "", responseFilePath: ""}}
  performance_start_trace: {fixed: {filePath: ""}}
  performance_stop_trace: {fixed: {filePath: ""}}
post_install: It needs Chrome. Clicking, typing, uploading, running scripts, opening local files and saving to a named file are off.
