#!/usr/bin/env bash
# Builds a topology, smoke-tests it and pushes it. A patch that asks for it also launches a run.
# Evergreen's expansions arrive as variables; antithesis.yml lists them.
set -euo pipefail -o noglob

: "${antithesis_repo:?set it to the registry, as HOST/PATH}"
is_patch=${is_patch:-false}

# Secrets leave the environment at once, so that only the push sees them.
repo_key=${antithesis_repo_key:-}
api_key=${antithesis_api_key:-}
api_password=${antithesis_api_password:-}
unset antithesis_repo_key antithesis_api_key antithesis_api_password

if [[ -n ${antithesis_image_tag:-} ]]; then
  tag=$antithesis_image_tag
else
  tag=evergreen${antithesis_build_type:+-$antithesis_build_type}
  if [[ $is_patch == true ]]; then
    tag+=-patch
  else
    tag+=-latest-${branch_name:?}
  fi
  tag=${tag//[^A-Za-z0-9_.-]/-}
fi

if [[ -n ${suite:-} ]]; then
  build=(--suite "$suite" --mongo-repo "${mongo_repo:-.}" "--resmoke-args=${resmoke_args:-}")
else
  build=("${topology:-sharded_cluster}")
fi
[[ -z ${mongo_bin:-} ]] || build+=(--mongo-bin "$mongo_bin")
[[ -z ${debug_symbols:-} ]] || build+=(--debug-symbols "$debug_symbols")
[[ -z ${libvoidstar:-} ]] || build+=(--libvoidstar "$libvoidstar")
[[ -z ${antithesis_test_composer_dir:-} ]] || build+=(--test-composer "$antithesis_test_composer_dir")
topo build "${build[@]}"

smoke_status=0
topo smoke || smoke_status=$?
if [[ -d runs ]]; then
  tar -czf antithesis_logs.tgz runs
fi
if ((smoke_status != 0)); then
  echo "The smoke test did not pass, so nothing was pushed. Its logs are in antithesis_logs.tgz." >&2
  exit "$smoke_status"
fi

push=(--registry "$antithesis_repo" --tag "$tag")
if [[ -n $repo_key ]]; then
  key_file=$(mktemp)
  trap 'rm -f "$key_file"' EXIT
  printf '%s' "$repo_key" >"$key_file"
  push+=(--key-file "$key_file")
fi

if [[ $is_patch == true && ${schedule_antithesis_tests:-} == true ]]; then
  push+=(--schedule-tests "--description=Patch Test: ${task_name:-} for $tag")
  [[ -z ${antithesis_tenant:-} ]] || push+=(--tenant "$antithesis_tenant")
  [[ -z ${author_email:-} ]] || push+=("--recipients=$author_email")
  [[ -z ${antithesis_endpoint:-} ]] || push+=(--launcher "$antithesis_endpoint")
  for parameter in ${antithesis_params:-}; do
    push+=(--param "$parameter")
  done
  [[ -z $api_key ]] || export ANTITHESIS_API_KEY=$api_key
  [[ -z $api_password ]] || export ANTITHESIS_USERNAME=${antithesis_api_user:-mongodb} ANTITHESIS_PASSWORD=$api_password
fi
topo push "${push[@]}"
