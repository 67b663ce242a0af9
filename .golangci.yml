version: "2"
run:
  timeout: 20m
linters:
  default: standard
  enable:
    - bodyclose
    - containedctx
    - contextcheck
    - errorlint
    - gocritic
    - gocyclo
    - gosec
    - misspell
    - nilerr
    - noctx
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usetesting
  settings:
    gocyclo:
      min-complexity: 25
    gosec:
      # Reading the files and running the programs that the user names is the job.
      excludes: [G204, G304, G702, G703]
  exclusions:
    presets: [std-error-handling]
    rules:
      # Tests have made-up passwords, to show that none leaks.
      - { path: _test\.go, linters: [gosec], text: G101 }
