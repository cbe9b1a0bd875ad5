version: "2"

run:
  build-tags: [interop]

formatters:
  enable: [gofmt, goimports]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - misspell
    - modernize
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars

  exclusions:
    presets: [std-error-handling] # unchecked Close, Flush, Fprint and Remove

  settings:
    nolintlint:
      require-explanation: true
      require-specific: true

    # A package imports only from the rows below its own. Test files are exempt.
    # Each rule denies the whole module and then allows the lower rows; in lax
    # mode the longer match wins, and other modules are not affected.
    depguard:
      rules:
        row-1:
          list-mode: lax
          files: ["!$test", "**/cmd/talaria/**"]
          deny:
            - pkg: github.com/talaria-mcp/talaria
              desc: main is one call into internal/cli
          allow:
            - github.com/talaria-mcp/talaria/internal/cli
        # The root package, cli, and any new package, which nothing may import until it has a row.
        row-2-and-unlisted:
          list-mode: lax
          files:
            - "!$test"
            - "${base-path}/*.go"
            - "${base-path}/internal/**"
            - "!**/internal/app/**"
            - "!**/internal/gateway/**"
            - "!**/internal/agent/**"
            - "!**/internal/console/**"
            - "!**/internal/checklist/**"
            - "!**/internal/control/**"
            - "!**/internal/attach/**"
            - "!**/internal/manage/**"
            - "!**/internal/reload/**"
            - "!**/internal/telemetry/**"
            - "!**/internal/hub/**"
            - "!**/internal/messaging/**"
            - "!**/internal/upstream/**"
            - "!**/internal/guard/**"
            - "!**/internal/approval/**"
            - "!**/internal/replica/**"
            - "!**/internal/access/**"
            - "!**/internal/search/**"
            - "!**/internal/form/**"
            - "!**/internal/catalog/**"
            - "!**/internal/clients/**"
            - "!**/internal/activity/**"
            - "!**/internal/registry/**"
            - "!**/internal/oauth/**"
            - "!**/internal/scan/**"
            - "!**/internal/wire/**"
            - "!**/internal/config/**"
            - "!**/internal/store/**"
            - "!**/internal/redact/**"
            - "!**/internal/proc/**"
            - "!**/internal/safefile/**"
            - "!**/internal/yamledit/**"
            - "!**/internal/logfile/**"
            - "!**/internal/alarm/**"
            - "!**/internal/nowait/**"
            - "!**/internal/mcptest/**"
          deny:
            - pkg: github.com/talaria-mcp/talaria
              desc: only listed packages of rows 3 to 10 may be imported here
          allow:
            - github.com/talaria-mcp/talaria/internal/app
            - github.com/talaria-mcp/talaria/internal/gateway
            - github.com/talaria-mcp/talaria/internal/agent
            - github.com/talaria-mcp/talaria/internal/console
            - github.com/talaria-mcp/talaria/internal/checklist
            - github.com/talaria-mcp/talaria/internal/control
            - github.com/talaria-mcp/talaria/internal/attach
            - github.com/talaria-mcp/talaria/internal/manage
            - github.com/talaria-mcp/talaria/internal/reload
            - github.com/talaria-mcp/talaria/internal/telemetry
            - github.com/talaria-mcp/talaria/internal/hub
            - github.com/talaria-mcp/talaria/internal/messaging
            - github.com/talaria-mcp/talaria/internal/upstream
            - github.com/talaria-mcp/talaria/internal/guard
            - github.com/talaria-mcp/talaria/internal/approval
            - github.com/talaria-mcp/talaria/internal/replica
            - github.com/talaria-mcp/talaria/internal/access
            - github.com/talaria-mcp/talaria/internal/search
            - github.com/talaria-mcp/talaria/internal/form
            - github.com/talaria-mcp/talaria/internal/catalog
            - github.com/talaria-mcp/talaria/internal/clients
            - github.com/talaria-mcp/talaria/internal/activity
            - github.com/talaria-mcp/talaria/internal/registry
            - github.com/talaria-mcp/talaria/internal/oauth
            - github.com/talaria-mcp/talaria/internal/scan
            - github.com/talaria-mcp/talaria/internal/wire
            - github.com/talaria-mcp/talaria/internal/config
            - github.com/talaria-mcp/talaria/internal/store
            - github.com/talaria-mcp/talaria/internal/redact
            - github.com/talaria-mcp/talaria/internal/proc
            - github.com/talaria-mcp/talaria/internal/safefile
            - github.com/talaria-mcp/talaria/internal/yamledit
            - github.com/talaria-mcp/talaria/internal/logfile
        row-3:
          list-mode: lax
          files: ["!$test", "**/internal/app/**"]
          deny:
            - pkg: github.com/talaria-mcp/talaria
              desc: row 3 imports only from the rows below it
          allow:
            - github.com/talaria-mcp/talaria/internal/gateway
            - github.com/talaria-mcp/talaria/internal/agent
            - github.com/talaria-mcp/talaria/internal/console
            - github.com/talaria-mcp/talaria/internal/checklist
            - github.com/talaria-mcp/talaria/internal/control
            - github.com/talaria-mcp/talaria/internal/attach
            - github.com/talaria-mcp/talaria/internal/manage
            - github.com/talaria-mcp/talaria/internal/reload
            - github.com/talaria-mcp/talaria/internal/telemetry
            - github.com/talaria-mcp/talaria/internal/hub
            - github.com/talaria-mcp/talaria/internal/messaging
            - github.com/talaria-mcp/talaria/internal/upstream
            - github.com/talaria-mcp/talaria/internal/guard
            - github.com/talaria-mcp/talaria/internal/approval
            - github.com/talaria-mcp/talaria/internal/replica
            - github.com/talaria-mcp/talaria/internal/access
            - github.com/talaria-mcp/talaria/internal/search
            - github.com/talaria-mcp/talaria/internal/form
            - github.com/talaria-mcp/talaria/internal/catalog
            - github.com/talaria-mcp/talaria/internal/clients
            - github.com/talaria-mcp/talaria/internal/activity
            - github.com/talaria-mcp/talaria/internal/registry
            - github.com/talaria-mcp/talaria/internal/oauth
            - github.com/talaria-mcp/talaria/internal/scan
            - github.com/talaria-mcp/talaria/internal/wire
            - github.com/talaria-mcp/talaria/internal/config
            - github.com/talaria-mcp/talaria/internal/store
            - github.com/talaria-mcp/talaria/internal/redact
            - github.com/talaria-mcp/talaria/internal/proc
            - github.com/talaria-mcp/talaria/internal/safefile
            - github.com/talaria-mcp/talaria/internal/yamledit
            - github.com/talaria-mcp/talaria/internal/logfile
        row-4:
          list-mode: lax
          files: ["!$test", "**/internal/gateway/**", "**/internal/console/**", "**/internal/checklist/**", "**/internal/control/**", "**/internal/attach/**"]
          deny:
            - pkg: github.com/talaria-mcp/talaria
              desc: row 4 imports only from the rows below it
          allow:
            - github.com/talaria-mcp/talaria/internal/manage
            - github.com/talaria-mcp/talaria/internal/reload
            - github.com/talaria-mcp/talaria/internal/telemetry
            - github.com/talaria-mcp/talaria/internal/hub
            - github.com/talaria-mcp/talaria/internal/messaging
            - github.com/talaria-mcp/talaria/internal/upstream
            - github.com/talaria-mcp/talaria/internal/guard
            - github.com/talaria-mcp/talaria/internal/approval
            - github.com/talaria-mcp/talaria/internal/replica
            - github.com/talaria-mcp/talaria/internal/access
            - github.com/talaria-mcp/talaria/internal/search
            - github.com/talaria-mcp/talaria/internal/form
            - github.com/talaria-mcp/talaria/internal/catalog
            - github.com/talaria-mcp/talaria/internal/clients
            - github.com/talaria-mcp/talaria/internal/activity
            - github.com/talaria-mcp/talaria/internal/registry
            - github.com/talaria-mcp/talaria/internal/oauth
            - github.com/talaria-mcp/talaria/internal/scan
            - github.com/talaria-mcp/talaria/internal/wire
            - github.com/talaria-mcp/talaria/internal/config
            - github.com/talaria-mcp/talaria/internal/store
            - github.com/talaria-mcp/talaria/internal/redact
            - github.com/talaria-mcp/talaria/internal/proc
            - github.com/talaria-mcp/talaria/internal/safefile
            - github.com/talaria-mcp/talaria/internal/yamledit
            - github.com/talaria-mcp/talaria/internal/logfile
        # agent and its subpackages may import each other.
        row-4-agent:
          list-mode: lax
          files: ["!$test", "**/internal/agent/**"]
          deny:
            - pkg: github.com/talaria-mcp/talaria
              desc: row 4 imports only from the rows below it
          allow:
            - github.com/talaria-mcp/talaria/internal/agent
            - github.com/talaria-mcp/talaria/internal/manage
            - github.com/talaria-mcp/talaria/internal/reload
            - github.com/talaria-mcp/talaria/internal/telemetry
            - github.com/talaria-mcp/talaria/internal/hub
            - github.com/talaria-mcp/talaria/internal/messaging
            - github.com/talaria-mcp/talaria/internal/upstream
            - github.com/talaria-mcp/talaria/internal/guard
            - github.com/talaria-mcp/talaria/internal/approval
            - github.com/talaria-mcp/talaria/internal/replica
            - github.com/talaria-mcp/talaria/internal/access
            - github.com/talaria-mcp/talaria/internal/search
            - github.com/talaria-mcp/talaria/internal/form
            - github.com/talaria-mcp/talaria/internal/catalog
            - github.com/talaria-mcp/talaria/internal/clients
            - github.com/talaria-mcp/talaria/internal/activity
            - github.com/talaria-mcp/talaria/internal/registry
            - github.com/talaria-mcp/talaria/internal/oauth
            - github.com/talaria-mcp/talaria/internal/scan
            - github.com/talaria-mcp/talaria/internal/wire
            - github.com/talaria-mcp/talaria/internal/config
            - github.com/talaria-mcp/talaria/internal/store
            - github.com/talaria-mcp/talaria/internal/redact
            - github.com/talaria-mcp/talaria/internal/proc
            - github.com/talaria-mcp/talaria/internal/safefile
            - github.com/talaria-mcp/talaria/internal/yamledit
            - github.com/talaria-mcp/talaria/internal/logfile
        row-5:
          list-mode: lax
          files: ["!$test", "**/internal/manage/**", "**/internal/reload/**", "**/internal/telemetry/**"]
          deny:
            - pkg: github.com/talaria-mcp/talaria
              desc: row 5 imports only from the rows below it
          allow:
            - github.com/talaria-mcp/talaria/internal/hub
            - github.com/talaria-mcp/talaria/internal/messaging
            - github.com/talaria-mcp/talaria/internal/upstream
            - github.com/talaria-mcp/talaria/internal/guard
            - github.com/talaria-mcp/talaria/internal/approval
            - github.com/talaria-mcp/talaria/internal/replica
            - github.com/talaria-mcp/talaria/internal/access
            - github.com/talaria-mcp/talaria/internal/search
            - github.com/talaria-mcp/talaria/internal/form
            - github.com/talaria-mcp/talaria/internal/catalog
            - github.com/talaria-mcp/talaria/internal/clients
            - github.com/talaria-mcp/talaria/internal/activity
            - github.com/talaria-mcp/talaria/internal/registry
            - github.com/talaria-mcp/talaria/internal/oauth
            - github.com/talaria-mcp/talaria/internal/scan
            - github.com/talaria-mcp/talaria/internal/wire
            - github.com/talaria-mcp/talaria/internal/config
            - github.com/talaria-mcp/talaria/internal/store
            - github.com/talaria-mcp/talaria/internal/redact
            - github.com/talaria-mcp/talaria/internal/proc
            - github.com/talaria-mcp/talaria/internal/safefile
            - github.com/talaria-mcp/talaria/internal/yamledit
            - github.com/talaria-mcp/talaria/internal/logfile
        row-6:
          list-mode: lax
          files: ["!$test", "**/internal/hub/**"]
          deny:
            - pkg: github.com/talaria-mcp/talaria
              desc: row 6 imports only from the rows below it
          allow:
            - github.com/talaria-mcp/talaria/internal/upstream
            - github.com/talaria-mcp/talaria/internal/guard
            - github.com/talaria-mcp/talaria/internal/approval
            - github.com/talaria-mcp/talaria/internal/replica
            - github.com/talaria-mcp/talaria/internal/access
            - github.com/talaria-mcp/talaria/internal/search
            - github.com/talaria-mcp/talaria/internal/form
            - github.com/talaria-mcp/talaria/internal/catalog
            - github.com/talaria-mcp/talaria/internal/clients
            - github.com/talaria-mcp/talaria/internal/activity
            - github.com/talaria-mcp/talaria/internal/registry
            - github.com/talaria-mcp/talaria/internal/oauth
            - github.com/talaria-mcp/talaria/internal/scan
            - github.com/talaria-mcp/talaria/internal/wire
            - github.com/talaria-mcp/talaria/internal/config
            - github.com/talaria-mcp/talaria/internal/store
            - github.com/talaria-mcp/talaria/internal/redact
            - github.com/talaria-mcp/talaria/internal/proc
            - github.com/talaria-mcp/talaria/internal/safefile
            - github.com/talaria-mcp/talaria/internal/yamledit
            - github.com/talaria-mcp/talaria/internal/logfile
        # messaging and its subpackages may import each other.
        row-6-messaging:
          list-mode: lax
          files: ["!$test", "**/internal/messaging/**"]
          deny:
            - pkg: github.com/talaria-mcp/talaria
              desc: row 6 imports only from the rows below it
          allow:
            - github.com/talaria-mcp/talaria/internal/messaging
            - github.com/talaria-mcp/talaria/internal/upstream
            - github.com/talaria-mcp/talaria/internal/guard
            - github.com/talaria-mcp/talaria/internal/approval
            - github.com/talaria-mcp/talaria/internal/replica
            - github.com/talaria-mcp/talaria/internal/access
            - github.com/talaria-mcp/talaria/internal/search
            - github.com/talaria-mcp/talaria/internal/form
            - github.com/talaria-mcp/talaria/internal/catalog
            - github.com/talaria-mcp/talaria/internal/clients
            - github.com/talaria-mcp/talaria/internal/activity
            - github.com/talaria-mcp/talaria/internal/registry
            - github.com/talaria-mcp/talaria/internal/oauth
            - github.com/talaria-mcp/talaria/internal/scan
            - github.com/talaria-mcp/talaria/internal/wire
            - github.com/talaria-mcp/talaria/internal/config
            - github.com/talaria-mcp/talaria/internal/store
            - github.com/talaria-mcp/talaria/internal/redact
            - github.com/talaria-mcp/talaria/internal/proc
            - github.com/talaria-mcp/talaria/internal/safefile
            - github.com/talaria-mcp/talaria/internal/yamledit
            - github.com/talaria-mcp/talaria/internal/logfile
        row-7:
          list-mode: lax
          files:
            - "!$test"
            - "**/internal/upstream/**"
            - "**/internal/guard/**"
            - "**/internal/approval/**"
            - "**/internal/replica/**"
            - "**/internal/access/**"
            - "**/internal/search/**"
            - "**/internal/form/**"
            - "**/internal/catalog/**"
            - "**/internal/clients/**"
            - "**/internal/activity/**"
          deny:
            - pkg: github.com/talaria-mcp/talaria
              desc: row 7 imports only from the rows below it
          allow:
            - github.com/talaria-mcp/talaria/internal/registry
            - github.com/talaria-mcp/talaria/internal/oauth
            - github.com/talaria-mcp/talaria/internal/scan
            - github.com/talaria-mcp/talaria/internal/wire
            - github.com/talaria-mcp/talaria/internal/config
            - github.com/talaria-mcp/talaria/internal/store
            - github.com/talaria-mcp/talaria/internal/redact
            - github.com/talaria-mcp/talaria/internal/proc
            - github.com/talaria-mcp/talaria/internal/safefile
            - github.com/talaria-mcp/talaria/internal/yamledit
            - github.com/talaria-mcp/talaria/internal/logfile
        row-8:
          list-mode: lax
          files: ["!$test", "**/internal/registry/**", "**/internal/oauth/**", "**/internal/scan/**"]
          deny:
            - pkg: github.com/talaria-mcp/talaria
              desc: row 8 imports only from the rows below it
          allow:
            - github.com/talaria-mcp/talaria/internal/wire
            - github.com/talaria-mcp/talaria/internal/config
            - github.com/talaria-mcp/talaria/internal/store
            - github.com/talaria-mcp/talaria/internal/redact
            - github.com/talaria-mcp/talaria/internal/proc
            - github.com/talaria-mcp/talaria/internal/safefile
            - github.com/talaria-mcp/talaria/internal/yamledit
            - github.com/talaria-mcp/talaria/internal/logfile
        row-9:
          list-mode: lax
          files: ["!$test", "**/internal/wire/**", "**/internal/config/**", "**/internal/store/**"]
          deny:
            - pkg: github.com/talaria-mcp/talaria
              desc: row 9 imports only from the rows below it
          allow:
            - github.com/talaria-mcp/talaria/internal/redact
            - github.com/talaria-mcp/talaria/internal/proc
            - github.com/talaria-mcp/talaria/internal/safefile
            - github.com/talaria-mcp/talaria/internal/yamledit
            - github.com/talaria-mcp/talaria/internal/logfile
        row-10:
          list-mode: lax
          files: ["!$test", "**/internal/redact/**", "**/internal/proc/**", "**/internal/safefile/**", "**/internal/yamledit/**", "**/internal/logfile/**", "**/internal/alarm/**", "**/internal/nowait/**"]
          deny:
            - pkg: github.com/talaria-mcp/talaria
              desc: row 10 imports nothing of ours
