#!/bin/sh
# Measures everything in analysis/results again: about two hours on two idle cores.
# Usage, from the checkout: analysis/measure.sh FOLDER [PART...]
# FOLDER holds the authors' model_s2.pt and model_14.pt. MACHINE names the processor.
set -eu
authors=$1
shift
results=analysis/results
runs=runs/published

# Stores a command's JSON and cost under a name.
record() {
  file=$results/$1.json
  shift
  mkdir -p "$(dirname "$file")"
  output=$(python -m benchmarks.cost "$@")
  printf '%s\n' "$output" >"$file"
}

train() {
  for seed in $2; do
    rm -rf "$runs/$1/seed$seed"
    record "$1/seed$seed" train --config="$1" --config.seed="$seed" --workdir="$runs/$1/seed$seed"
  done
}

lattice() {
  rm -rf "$2/lattice"
  record "lattice/$1" eval lattice --workdir="$2"
  cp "$2"/lattice/*/cells.npz "$results/lattice/$1.npz"
  record "five_digits/$1" eval lattice --workdir="$2" \
    --a=10000:100000 --b=10000:100000 --sample=100000
}

sweep() {
  rm -rf "${runs:?}/$1"
  python -m benchmarks.cost sweep --config="$1" --workdir="$runs/$1" >"$runs/$1.json"
  python -m analysis.keep <"$runs/$1.json" >"$results/$1.json"
}

sweeps="compare_positions column_add locating"
mkdir -p "$runs"
for part in ${*:-benchmarks quickstart equivalence_add our_lattice authors_lattice $sweeps}; do
  case $part in
  benchmarks)
    python -m benchmarks "$authors/model_s2.pt" "$authors/model_14.pt" \
      --machine="${MACHINE:-unnamed}" --out="$results/benchmarks.json"
    ;;
  quickstart) train quickstart "0 1 2 3 4 5 6 7 8 9" ;;
  equivalence_add) train equivalence_add "0 1 2 3 4" ;;
  compare_positions | column_add | locating) sweep "$part" ;;
  our_lattice) lattice equivalence_add "$runs/equivalence_add/seed0" ;;
  authors_lattice)
    arith-jax import-mingpt "$authors/model_s2.pt" --task=add --workdir="$runs/model_s2"
    lattice model_s2 "$runs/model_s2"
    ;;
  *)
    echo "Unknown part: $part" >&2
    exit 2
    ;;
  esac
done
