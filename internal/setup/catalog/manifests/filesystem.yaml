manifest_version: 1
name: filesystem
description: Read and search the files in one folder
source: https://github.com/modelcontextprotocol/servers
# A client's roots replace the folders that it may use.
isolate: project
labels: [private]
sandbox: {write: ["${FOLDER}"]}
transport:
  type: stdio
  command: npx
  args: ["-y", "@modelcontextprotocol/server-filesystem@2026.8.31", "${FOLDER}"]
  version: "2026.8.31"
auth:
  env:
    - name: FOLDER
      prompt: The folder to share
      secret: false
tools:
  default_excluded: [write_file, edit_file, move_file, create_directory]
