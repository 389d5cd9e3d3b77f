#!/usr/bin/env bash
# Lints the scripts in shell, Python and PowerShell, and type-checks the Python against the protos.
set -euo pipefail
cd "$(dirname "$0")/.."

git ls-files -z '*.sh' .ci/run deploy/debian deploy/rpm deploy/muster-database | xargs -0 shellcheck -x

generated=$(mktemp -d)
trap 'rm -r "$generated"' EXIT
protoc -I proto --pyi_out="$generated" --grpc_out="$generated" \
    --plugin=protoc-gen-grpc="$(command -v grpc_python_plugin)" proto/muster/v1/*.proto
pyflakes3 deploy/python
# gRPC's own code has no types, and what protoc writes is not checked.
printf '[mypy]\n[mypy-muster.*]\nignore_errors = True\n[mypy-grpc]\nignore_missing_imports = True\n' >"$generated/mypy.ini"
MYPYPATH=$generated mypy --config-file "$generated/mypy.ini" --strict --allow-untyped-calls --cache-dir=/dev/null deploy/python

# shellcheck disable=SC2016 # The variables are PowerShell's.
git ls-files '*.ps1' | POWERSHELL_TELEMETRY_OPTOUT=1 pwsh -NoProfile -NonInteractive -Command '
    foreach ($file in $input) {
        $errors = $null
        [void] [Management.Automation.Language.Parser]::ParseFile("$PWD/$file", [ref] $null, [ref] $errors)
        if ($errors) { $errors; exit 1 }
    }'
