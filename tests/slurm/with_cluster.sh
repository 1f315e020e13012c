#!/usr/bin/env bash
# Runs a command beside a private one-node SLURM on loopback, and stops that SLURM afterwards.
# Needs Debian's slurmctld, slurmd, slurm-client and munge. It uses none of the system's SLURM or munge set-up.
set -euo pipefail
PATH=$PATH:/usr/sbin

for program in munged slurmctld slurmd sbatch; do
    command -v $program >/dev/null || { echo "$program is missing: apt-get install slurmctld slurmd slurm-client munge" >&2; exit 1; }
done
# With NoInAddrAny the daemons listen on the address of the host's name.
host=$(hostname -s)
address=$(getent ahostsv4 "$(hostname)" | awk 'NR == 1 {print $1}')
[[ $address == 127.* ]] || { echo "$host resolves to $address, and this cluster must stay on loopback" >&2; exit 1; }
read -r controller_port node_port < <(python3 -c "
import socket
sockets = [socket.create_server(('$address', 0)) for _ in range(2)]
print(*(one.getsockname()[1] for one in sockets))")

folder=$(mktemp -d)
export SLURM_CONF=$folder/slurm.conf
daemons=()
stop() {
    local status=$?
    set +e
    timeout 10 scancel --user "$(id -un)" 2>/dev/null
    for _ in {1..20}; do [[ -z $(timeout 5 squeue --noheader 2>/dev/null) ]] && break; sleep 1; done
    kill "${daemons[@]}" 2>/dev/null
    wait
    ((status)) && tail -n 20 "$folder"/*.log >&2
    rm -rf "$folder"
}
trap stop EXIT

mkdir "$folder/state" "$folder/spool"
printf '#!/bin/sh\n/bin/sleep 4\n' >"$folder/epilog" && chmod +x "$folder/epilog"
(umask 077 && head -c 128 /dev/urandom >"$folder/munge.key")
cat >"$SLURM_CONF" <<CONF
ClusterName=test
SlurmctldHost=$host($address)
SlurmctldPort=$controller_port
SlurmdPort=$node_port
SlurmUser=$(id -un)
SlurmdUser=$(id -un)
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
AuthType=auth/munge
# A requeued job waits until its credential has expired.
AuthInfo=socket=$folder/munge.socket,cred_expire=10
StateSaveLocation=$folder/state
SlurmdSpoolDir=$folder/spool
SlurmctldPidFile=$folder/slurmctld.pid
SlurmdPidFile=$folder/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MaxArraySize=2
# A pause after each job, in which it shows as COMPLETING.
Epilog=$folder/epilog
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=2,batch_sched_delay=0
NodeName=$host NodeAddr=$address CPUs=2 RealMemory=2048 State=UNKNOWN
PartitionName=test Nodes=$host Default=YES MaxTime=INFINITE State=UP
CONF

munged --foreground --force --key-file="$folder/munge.key" --socket="$folder/munge.socket" \
    --pid-file="$folder/munged.pid" --seed-file="$folder/munge.seed" 2>"$folder/munged.log" &
daemons+=($!)
for _ in {1..50}; do [[ -S $folder/munge.socket ]] && break; sleep 0.2; done
slurmctld -D >"$folder/slurmctld.log" 2>&1 &
daemons+=($!)
slurmd -D >"$folder/slurmd.log" 2>&1 &
daemons+=($!)
for _ in {1..30}; do [[ $(sinfo --noheader --format=%T 2>/dev/null) == idle ]] && break; sleep 1; done
[[ $(sinfo --noheader --format=%T) == idle ]] || { echo "the cluster did not start" >&2; exit 1; }

"$@"
