manifest_version: 1
name: git
description: Read the status, history and changes of one Git repository
source: https://github.com/modelcontextprotocol/servers
# Each call names its repository.
isolate: none
labels: [private]
sandbox: {read: ["${REPOSITORY}"]}
transport:
  type: stdio
  command: uvx
  args: ["mcp-server-git@2026.10.19", "--repository", "${REPOSITORY}"]
  version: "2026.10.19"
auth:
  env:
    - name: REPOSITORY
      prompt: The repository's folder
      secret: false
tools:
  default_enabled: [git_status, git_diff, git_diff_staged, git_diff_unstaged, git_log, git_show, git_branch]
post_install: It needs uv. Staging, committing and changing branches are off. Its sandbox lets it only read the repository.
