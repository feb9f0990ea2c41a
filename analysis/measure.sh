#!/bin/sh
# Measures everything in analysis/results again: about twenty hours on two idle cores.
# Usage, from the checkout: analysis/measure.sh FOLDER [PART...]
# FOLDER holds the authors' three checkpoints. MACHINE names the processor, and ENDPOINT the URL
# of a server that has SmolLM2-135M-Instruct. EARLIER is a checkout of 7a4255b, with its own .venv.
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

# Takes a name, a config and flags.
sweep() {
  name=$1 config=$2
  shift 2
  rm -rf "${runs:?}/$name"
  mkdir -p "$(dirname "$runs/$name")" "$(dirname "$results/$name")"
  python -m benchmarks.cost sweep --config="$config" --workdir="$runs/$name" "$@" >"$runs/$name.json"
  python -m analysis.keep ${bands:-} <"$runs/$name.json" >"$results/$name.json"
}

variants() {
  sweep variants/v2 quickstart:variant=v2 --seeds=0,1,2,3,4,5
  for variant in v1 v4 no_two_digits longer_b; do
    sweep "variants/$variant" "quickstart:variant=$variant" --seeds=0,1
  done
  sweep variants/v3 equivalence_add:variant=v3 --seeds=0,1 --config.steps=20000
  record variants/two_digit_window eval lattice --a=10:100 --b=10:100 \
    --workdir="$runs/variants/no_two_digits/base/seed0"
}

# Seeds 0 to 3 and 100 tuned the recipe.
multiply_3() {
  sweep equivalence_mul_dropout equivalence_mul:size=dropout --seeds=4,5 --noreport
  sweep equivalence_mul_muon equivalence_mul:size=muon --seeds=4,5 --noreport
  for seed in 4 5; do
    record "lattice/multiply_3_seed$seed" eval lattice --sample=1000000 \
      --workdir="$runs/equivalence_mul_muon/base/seed$seed"
  done
  ln -sfn equivalence_mul_muon/base/seed4 "$runs/multiply_3"
  cp "$runs"/multiply_3/lattice/*/cells.npz "$results/lattice/multiply_3_seed4.npz"
  record rule/multiply_3 eval rule --workdir="$runs/multiply_3"
  record probs/multiply_3 eval probs --workdir="$runs/multiply_3"
  record distances/multiply_3 eval probs --workdir="$runs/multiply_3" --sample=20000
  record distances/multiply_3_dropout eval probs --sample=20000 --workdir="$runs/equivalence_mul_dropout/base/seed5"
  record repr/multiply_3 eval repr --examples=1000 --workdir="$runs/multiply_3" --steps=0,1000,2000,18000
}

# Needs the parts variants and equivalence_mul.
instruments() {
  for model in model_14 model_51 model_s2; do
    arith-jax import "$authors/$model.pt" --workdir="$runs/$model"
  done
  arith-jax train --config=equivalence_add --config.steps=0 --workdir="$runs/untrained"
  ln -sfn variants/v2/base/seed0 "$runs/v2"
  ln -sfn equivalence_mul/base/seed0 "$runs/multiply"
  for model in model_14 model_s2 untrained v2 multiply; do
    record "rule/$model" eval rule --workdir="$runs/$model"
  done
  record probs/model_s2 eval probs --workdir="$runs/model_s2"
  for model in model_14 model_s2; do
    record "distances/$model" eval probs --workdir="$runs/$model" --sample=20000
  done
  record distances/multiply eval probs --workdir="$runs/multiply" --a=0:1000 --b=0:1000 --sample=20000
  record repr/authors eval repr --examples=1000 --workdir="$runs/untrained" \
    "$runs/model_14" "$runs/model_51" "$runs/model_s2"
  rm -rf "$runs/multiply/lattice"
  record lattice/multiply eval lattice --workdir="$runs/multiply" --a=0:1000 --b=0:1000
  cp "$runs"/multiply/lattice/*/cells.npz "$results/lattice/multiply.npz"
}

experiments() {
  for name in subtract curriculum adder primed; do rm -rf "${runs:?}/$name"; done
  record experiments/subtract train --config=quickstart --config.task=subtract --workdir="$runs/subtract"
  record experiments/subtract_window eval lattice --workdir="$runs/subtract" --a=900:1100 --b=900:1100
  record experiments/curriculum train --config=quickstart --config.data.fresh --config.steps=4000 \
    --config.data.curriculum=1:300,2:1500 --config.lattice_sample=0 --workdir="$runs/curriculum"
  record experiments/adder train --config=quickstart --workdir="$runs/adder"
  record experiments/primed train --config=quickstart --config.init_from="$runs/adder" \
    --config.data.priming_size=500 --config.data.priming_share=0.25 --config.steps=3000 \
    --workdir="$runs/primed"
  sweep experiments/grokking grokking --seeds=0,1 --noreport
}

# Takes a name, a config and seeds.
prove() {
  for seed in $3; do
    rm -rf "$runs/proofs/$1/seed$seed"
    arith-jax train --config="$2" --config.seed="$seed" --workdir="$runs/proofs/$1/seed$seed"
    record "proofs/$1/seed$seed" certify --workdir="$runs/proofs/$1/seed$seed" --seconds=400
  done
}

proofs() {
  for task in copy reverse add; do prove "short_$task" "tutor:task=$task,view=short" "0 1 2 3 4"; done
  prove open_tutor_add open_tutor_add "0 1 2 3 4"
  prove column_add column_add "0 1 2"
  prove open_tutor_multiply open_tutor_multiply "0 1 2"
  for step in 0 4000 8000 12000; do
    record "proofs/checkpoints/step$step" certify --workdir="$runs/proofs/column_add/seed2" --step=$step
  done
  cp "$runs/proofs/column_add/seed2/metrics.jsonl" "$results/proofs/checkpoints"
}

# Needs the folder adders beside FOLDER.
adders() {
  rm -rf "$runs/ten_digits" "$runs/adders" "$runs/repaired"
  for seed in 5 6 7 8 9; do
    run=$runs/ten_digits/seed$seed
    record "proofs/ten_digits/trained$seed" train --config=ten_digits --config.seed=$seed --workdir="$run"
    record "proofs/ten_digits/seed$seed" repair --workdir="$run" --out="$runs/repaired/seed$seed" --seconds=600
  done
  for name in staghado_122 staghado_122_lbfgs dimopep_140 vijec_52; do
    arith-jax import "$authors/../adders/$name" --config=ten_digits --workdir="$runs/adders/$name"
  done
  for name in evindor_57 evindor_67; do
    arith-jax import "$authors/../adders/$name" --config=ten_digits:text=signs --workdir="$runs/adders/$name" \
      --config.format.reverse_operands --config.format.spare_tokens=
  done
  arith-jax import "$authors/../adders/rezabyt_311.pt" --config=ten_digits:text=signs --heads=1 \
    --config.model.norm=rms --config.model.norm_epsilon=1e-8 --workdir="$runs/adders/rezabyt_311"
  for run in "$runs"/adders/*; do record "proofs/adders/${run##*/}" certify --workdir="$run"; done
  for name in staghado_122 rezabyt_311; do
    record "proofs/repaired/$name" repair --workdir="$runs/adders/$name" --out="$runs/repaired/$name" --seconds=600
  done
}

reproduced() {
  for name in coupled_add abacus; do sweep "reproduced/$name" "$name" --noreport; done
  for task in majority unique_copy; do
    sweep "reproduced/$task" "length_tasks:task=$task,stop=early" --noreport
  done
}

offsets() {
  for seed in 0 1 2; do
    arith-jax train --config=abacus --config.model.offset_margin=0 --config.seed=$seed --workdir="$runs/no_margin/seed$seed"
    arith-jax train --config=compare_positions:size=standard --workdir="$runs/random_start/seed$seed" \
      --config.seed=$seed --config.task=copy --config.format.name=plain --config.format.reverse_operands=false \
      --config.data.alpha=0.8 --config.data.carry_share=0 --config.test.alphas=0.8 --config.test.lengths=10 \
      --config.model.position=absolute --config.options.random_start=true --config.format.max_length=100
  done
  python -m analysis.offsets "$runs"/random_start/seed? "$runs"/no_margin/seed? >"$results/offsets.json"
}

# Trains one run of offset_share, given a name, a share, a seed and flags.
with_share() {
  own="--workdir=$runs/offset_share/$1_$2/seed$3 --config.model.test_offset_share=$2 --config.seed=$3"
  shift 3
  arith-jax train $own --config.data.ood_digits=0 --config.test.lengths=10,13,14 --config.test.examples=200 "$@"
}

offset_share() {
  rm -rf "$runs/offset_share"
  for seed in 100 101 102; do
    for share in 0 0.1 0.3; do
      with_share abacus $share $seed --config=compare_positions:size=standard --config.model.position=abacus
    done
    for share in 0 0.1; do
      with_share coupled $share $seed --config=compare_positions:size=standard --config.model.position=coupled \
        --config.steps=4000 --config.data.curriculum=2:300,3:600,4:900,5:1200,6:1500,7:1800,8:2100
    done
  done
  for seed in 0 1; do with_share looped 0.1 $seed --config=abacus --config.model.offset_margin=0; done
  python -m benchmarks.cost runs "$runs/offset_share" | python -m analysis.keep >"$results/offset_share.json"
}

self_training() {
  for task in copy add; do sweep "self_improve/$task" "self_improve:task=$task" --noreport; done
  sweep rewarded_parity rewarded_parity --noreport
}

# Its scores go into the package.
standard() {
  arith-jax sweep --config=compare_positions:size=standard --tune_seeds=1000 --workdir="$runs/standard"
  python -m analysis.publish "$runs/standard"
}

state() {
  bands="41:99 100:149 150:256"
  for task in parity even_pairs cycle modular_expression; do
    for mixer in lstm attention; do
      sweep "state/${task}_$mixer" "state_tracking:task=$task,mixer=$mixer" --noreport
    done
  done
  sweep state/parity_deltanet state_tracking:mixer=deltanet --noreport
  sweep state/parity_deltanet_positive state_tracking:mixer=deltanet --noreport \
    --config.options.negative_eigenvalues=false
  bands=
  sweep flip_flop flip_flop --noreport
}

# Needs the folder gpt2_small beside FOLDER.
imported() {
  for pair in bin_majority:majority unique_copy:unique_copy; do
    name=${pair%:*}
    arith-jax import "$authors/../gpt2_small/$name" --config="length_tasks:task=${pair#*:}" --workdir="$runs/$name"
    record "imported/$name" eval lengths --workdir="$runs/$name" --lengths=50,100,125,150 --examples=100
  done
}

# Needs the parts quickstart, authors_lattice and equivalence_conditions.
explanation() {
  ln -sfn quickstart/seed0 "$runs/quickstart_seed0"
  python -m analysis.explain "$runs/model_s2" "$runs/quickstart_seed0" \
    "$runs"/equivalence_conditions/*position=absolute*/seed? >"$results/explanation.json"
}

prompted="t5_tutor fine_tune fine_tune_base fine_tune_long few_shot endpoint"
first="benchmarks pieces h100_counts quickstart equivalence_add our_lattice authors_lattice"
length="reproduced offsets offset_share self_training standard state compare_positions column_add locating locating_muon compare_methods"
tutors="tutor open_tutor_add open_tutor_multiply trace proofs adders"
equivalence="equivalence_mul multiply_3 equivalence_scale equivalence_conditions early_stop variants instruments"
mkdir -p "$runs"
for part in ${*:-$first $length $tutors $equivalence $prompted experiments imported explanation}; do
  case $part in
  benchmarks)
    python -m benchmarks "$authors/model_14.pt" --repeats=3 --earlier="${EARLIER:?}" \
      --machine="${MACHINE:-unnamed}" --out="$results/benchmarks.json"
    ;;
  h100_counts)
    record h100_counts/nano compile --topology=h100 --config=equivalence_add --group=32
    record h100_counts/tutor compile --topology=h100 --config=tutor:task=add
    for mixer in deltanet lstm; do
      record h100_counts/$mixer compile --topology=h100 --config=equivalence_add --config.model.mixer=$mixer \
        --config.batch_size=32 --config.data.digits=40 --config.data.ood_digits=0 --config.format.operand_digits=40 \
        --config.model.layers=2 --config.model.heads=2 --config.model.width=128 --config.model.dropout=0
    done
    ;;
  pieces)
    python -m benchmarks.pieces --machine="${MACHINE:-unnamed}" --out="$results/pieces.json"
    python -m benchmarks.reuse --machine="${MACHINE:-unnamed}" --out="$results/reuse.json"
    ;;
  quickstart) train quickstart "0 1 2 3 4 5 6 7 8 9" ;;
  equivalence_add) train equivalence_add "0 1 2 3 4" ;;
  compare_positions | column_add | locating | tutor | open_tutor_* | compare_methods)
    sweep "$part" "$part"
    ;;
  locating_muon) sweep "$part" locating:size=muon --noreport ;;
  equivalence_mul) sweep "$part" "$part:size=cpu" --seeds=0,1 ;;
  equivalence_scale) sweep "$part" "$part:size=settled" ;;
  equivalence_conditions) sweep "$part" "$part" ;;
  early_stop) sweep "$part" equivalence_add --config.early_stop.enabled --seeds=0,1,2,3 ;;
  t5_tutor)
    for task in copy reverse add; do
      sweep "$part/$task" "$part:task=$task" --noreport
      sweep "${part}_unwindowed/$task" "$part:task=$task" --noreport --config.model.window=0
    done
    ;;
  fine_tune_base) sweep "$part" fine_tune:size=base --noreport ;;
  fine_tune_long)
    arith-jax train --config=fine_tune:size=long --workdir="$runs/$part"
    record "$part" eval lengths --workdir="$runs/$part" --lengths=5,20,40,80 --alpha=0.1,0.8,1 --examples=32
    ;;
  fine_tune | few_shot) sweep "$part" "$part" ;;
  endpoint)
    sweep "$part" few_shot:model=endpoint,task=copy,method=plain --grid=endpoint.api=completions,chat \
      --config.endpoint.url="${ENDPOINT:?}" --config.endpoint.model=HuggingFaceTB/SmolLM2-135M-Instruct
    ;;
  proofs | adders | reproduced | offsets | offset_share | self_training | standard | state | variants | multiply_3 | \
    instruments | experiments | imported | explanation)
    "$part"
    ;;
  trace)
    arith-jax train --config=tutor:task=add --workdir="$runs/trace"
    record trace ask --workdir="$runs/trace" --trace 95+7
    ;;
  our_lattice) lattice equivalence_add "$runs/equivalence_add/seed0" ;;
  authors_lattice)
    arith-jax import "$authors/model_s2.pt" --task=add --workdir="$runs/model_s2"
    lattice model_s2 "$runs/model_s2"
    ;;
  *)
    echo "Unknown part: $part" >&2
    exit 2
    ;;
  esac
done
