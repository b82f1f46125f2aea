#!/usr/bin/env bash
# Runs all tests, Rust and Python. With BRAZE_STABLEHLO_TESTS set, it runs StableHLO's public tests too.
set -euo pipefail
cd "$(dirname "$0")/.."

cargo test --locked --release --workspace

# An empty name means the best generator for this machine.
for generator in "" cranelift; do
    export BRAZE_GENERATOR=$generator
    if [ -n "${BRAZE_STABLEHLO_TESTS:-}" ]; then
        uv run braze check --known-misses tests/stablehlo-misses.txt "$BRAZE_STABLEHLO_TESTS"/{testdata,interpret,math}
    fi
    uv run pytest --ignore tests/libraries
done

# These spend their time in XLA and in Python, so one generator is enough.
BRAZE_GENERATOR="" uv run pytest tests/libraries
