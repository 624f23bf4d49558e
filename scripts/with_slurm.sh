#!/usr/bin/env bash
# Run a command beside a real Slurm of two nodes, each in a network namespace, and remove it afterwards:
#
#     sudo scripts/with_slurm.sh .venv/bin/pytest -m slurm
#
# Needs root, and `apt-get install slurmctld slurmd slurm-client munge iproute2`.
# There is no route out, so fetch the tokenizer first (`cs336-data assets`).
# The array limit is 4, so that small runs exceed it. SLURM_ARRAY_LIMIT changes it.
programs=(slurmctld slurmd sbatch munged)
source "$(dirname "$0")/private_network.sh"
make_nodes

mkdir "$state"/{controller,node1,node2}
(umask 077 && head -c 128 /dev/urandom >"$state/munge.key")
echo CgroupPlugin=cgroup/v1 >"$state/cgroup.conf"
export SLURM_CONF=$state/slurm.conf
cat >"$SLURM_CONF" <<CONF
ClusterName=test
SlurmctldHost=head
SlurmUser=root
AuthInfo=socket=$state/munge.socket
StateSaveLocation=$state/controller
SlurmdSpoolDir=$state/%n
SlurmctldPidFile=$state/slurmctld.pid
SlurmdPidFile=$state/%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU,CR_LLN
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
MaxArraySize=${SLURM_ARRAY_LIMIT:-4}
KillWait=5
SlurmdTimeout=9
ReturnToService=2
NodeName=node[1-2] CPUs=2 RealMemory=16000
PartitionName=main Nodes=ALL Default=YES MaxTime=120 State=UP
CONF

munged --force --key-file="$state/munge.key" --socket="$state/munge.socket" --pid-file="$state/munged.pid" \
    --log-file="$state/munged.log" --seed-file="$state/munged.seed"
slurmctld -D >"$state/slurmctld.log" 2>&1 &
for node in node1 node2; do
    on_node $node slurmd -D >"$state/$node.log" 2>&1 &
    disown
done
both_idle() { [[ $(sinfo --noheader --format='%D %T') == '2 idle' ]]; }
wait_until 30 both_idle
CS336_DATA_TEST_SLURM=1 "$@"
