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
