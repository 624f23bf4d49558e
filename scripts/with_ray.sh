#!/usr/bin/env bash
# Run a command beside a real Ray of two nodes, each in a network namespace, and remove it afterwards:
#
#     sudo env PATH="$PWD/.venv/bin:$PATH" scripts/with_ray.sh pytest -m ray
#
# Needs root, `apt-get install iproute2`, and the `ray` extra on the PATH. Each node has one CPU, and the head none.
# There is no route out, so fetch the tokenizer first (`cs336-data assets`).
# With RAY_NODES=0 nothing is started, and the command may start a cluster of its own on loopback.
programs=(ray)
source "$(dirname "$0")/private_network.sh"
export RAY_USAGE_STATS_ENABLED=0 RAY_TMPDIR=$state CS336_DATA_TEST_RAY=1
export RAY_AUTH_MODE=token RAY_AUTH_TOKEN=$RANDOM$RANDOM$RANDOM$RANDOM
unset RAY_ADDRESS

if [[ ${RAY_NODES-} != 0 ]]; then
    make_nodes
    # A lost node is noticed in seconds, and not in a minute.
    export RAY_health_check_initial_delay_ms=0 RAY_health_check_period_ms=500 RAY_health_check_failure_threshold=4
    export RAY_health_check_timeout_ms=1500
    start=(ray start --disable-usage-stats --object-store-memory=100000000 --num-gpus=0)
    "${start[@]}" --head --node-ip-address=$head --port=6379 --num-cpus=0 --include-dashboard=false \
        >"$state/head.log" 2>&1 || fail "Ray did not start: $(tail "$state/head.log")"
    export RAY_ADDRESS=$head:6379
    for number in 1 2; do
        on_node node$number "${start[@]}" --address=$RAY_ADDRESS --node-ip-address=10.36.0.$number --num-cpus=1 \
            >"$state/node$number.log" 2>&1 || fail "Ray did not start: $(tail "$state/node$number.log")"
    done
fi
"$@"
