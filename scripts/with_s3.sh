#!/usr/bin/env bash
# Run a command beside a real S3 server on loopback, with the bucket `bucket`, and remove it afterwards:
#
#     sudo env PATH="$PATH" scripts/with_s3.sh .venv/bin/pytest -m s3
#
# Needs root, `apt-get install iproute2`, and SeaweedFS's `weed` on the PATH (`seaweedfs` in conda-forge).
# There is no route out, so fetch the tokenizer first (`cs336-data assets`).
programs=(weed)
source "$(dirname "$0")/private_network.sh"
unset "${!AWS_@}" "${!FSSPEC_@}"
export AWS_ACCESS_KEY_ID=dummy AWS_SECRET_ACCESS_KEY=dummy-secret AWS_DEFAULT_REGION=us-east-1
export AWS_ENDPOINT_URL=http://127.0.0.1:8333 AWS_EC2_METADATA_DISABLED=true
export AWS_CONFIG_FILE=/dev/null AWS_SHARED_CREDENTIALS_FILE=/dev/null

cat >"$state/s3.json" <<CONF
{"identities": [
  {"name": "writer", "credentials": [{"accessKey": "dummy", "secretKey": "dummy-secret"}], "actions": ["Admin"]},
  {"name": "reader", "credentials": [{"accessKey": "reader", "secretKey": "dummy-secret"}], "actions": ["Read", "List"]}
]}
CONF
weed -logtostderr server -dir="$state" -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -master.peers=none \
    -master.volumeSizeLimitMB=1000 -volume.max=100 -filer.localSocket="$state/filer.socket" \
    -s3 -s3.config="$state/s3.json" -s3.localSocket="$state/s3.socket" >"$state/weed.log" 2>&1 &
is_listening() { : </dev/tcp/127.0.0.1/8333; }
wait_until 60 is_listening
echo 's3.bucket.create -name bucket' | weed shell -master=127.0.0.1:9333 >"$state/shell.log" 2>&1
CS336_DATA_TEST_S3=1 "$@"
