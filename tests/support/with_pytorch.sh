#!/usr/bin/env bash
# Runs a Python script in the PyTorch environment, or exits 77 (skipped) if that is not installed.
set -euo pipefail
# shellcheck source=scripts/lib/setup.sh
source "$(dirname "${BASH_SOURCE[0]}")/../../scripts/lib/setup.sh"

if ! has_python_env peers; then
  echo "skipped: PyTorch is not set up; scripts/test --full installs it"
  exit 77
fi
exec "$(python_env peers)/bin/python" "$@"
