#!/usr/bin/env bash
# Run a command beside a real single-node Slurm, and remove both afterwards:
#
#     sudo scripts/with_slurm.sh .venv/bin/pytest -m slurm
#
# Needs root, and `apt-get install slurmctld slurmd slurm-client munge iproute2`.
# The cluster and the command get a network with only loopback, so fetch the tokenizer first (`cs336-data assets`).
# The array limit is 4, so that small runs exceed it. SLURM_ARRAY_LIMIT changes it.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin

fail() {
    echo "with_slurm.sh: $1" >&2
    exit 1
}

if [[ ${1-} != --inside ]]; then
    (($#)) || fail "give a command to run"
    ((EUID == 0)) || fail "it must run as root"
    for program in slurmctld slurmd sbatch munged ip unshare; do
        command -v $program >/dev/null || fail "$program is missing: apt-get install slurmctld slurmd slurm-client munge iproute2"
    done
    state=$(mktemp -d)
    trap 'rm -rf "$state"' EXIT
    # When the first process of a PID namespace ends, the kernel ends the daemons and every job.
    unshare --net --uts --pid --mount-proc --kill-child bash "$0" --inside "$state" "$@"
    exit
fi

state=$2
shift 2
hostname localhost
ip link set lo up
ip address add 127.0.0.2/8 dev lo # Slurm resolves no address on a machine that has only 127.0.0.1.

mkdir "$state/controller" "$state/node"
(umask 077 && head -c 128 /dev/urandom >"$state/munge.key")
echo CgroupPlugin=cgroup/v1 >"$state/cgroup.conf"
export SLURM_CONF=$state/slurm.conf
cat >"$SLURM_CONF" <<CONF
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$state/munge.socket
StateSaveLocation=$state/controller
SlurmdSpoolDir=$state/node
SlurmctldPidFile=$state/slurmctld.pid
SlurmdPidFile=$state/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SchedulerParameters=batch_sched_delay=0,sched_interval=1
MaxArraySize=${SLURM_ARRAY_LIMIT:-4}
KillWait=5
NodeName=localhost NodeAddr=127.0.0.1 CPUs=4 RealMemory=16000
PartitionName=main Nodes=localhost Default=YES MaxTime=120 State=UP
CONF

munged --force --key-file="$state/munge.key" --socket="$state/munge.socket" --pid-file="$state/munged.pid" \
    --log-file="$state/munged.log" --seed-file="$state/munged.seed"
slurmctld -D >"$state/slurmctld.log" 2>&1 &
slurmd -D >"$state/slurmd.log" 2>&1 &
for _ in {1..150}; do
    if [[ $(sinfo --noheader --format=%T 2>/dev/null) == idle ]]; then
        CS336_DATA_TEST_SLURM=1 "$@"
        exit
    fi
    sleep 0.2
done
tail -n 20 "$state"/*.log >&2
fail "Slurm did not start"
