manifest_version: 1
name: database
description: Explore and query a PostgreSQL, MySQL, MariaDB, SQL Server or SQLite database
source: https://github.com/bytebase/dbhub
# It has no isolate, so that editors do not share a transaction. It has no sandbox, because a database
# may be a file or a host.
labels: [private]
transport:
  type: stdio
  command: npx
  args: ["-y", "@bytebase/dbhub@2.1.0", "--transport", "stdio"]
  version: "2.1.0"
  env:
    DSN: ${MCP_DATABASE_DSN}
auth:
  env:
    - name: MCP_DATABASE_DSN
      prompt: The database's URL, such as postgres://user:password@host/name or sqlite:///path/to/file
tools:
  default_enabled: [search_objects]
post_install: >-
  It needs Node.js 22.5. Only its schema can be explored, because execute_sql can also write. Use an
  account that can only read, and then run: talaria tools enable database:execute_sql
