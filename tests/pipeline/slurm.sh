#!/usr/bin/env bash
# A one-node Slurm in the folder $1, for as long as standard input stays open. Run it in namespaces of its own:
# the network's keeps the daemons from every other machine, and the processes' ends them with this script.
set -euo pipefail
cd "$1"
ip link set lo up
# Slurm looks names up with AI_ADDRCONFIG, for which 127.0.0.1 does not count as having an address.
ip address add 127.0.0.2/8 dev lo

# Slurm takes any device file for a GPU, and then sets CUDA_VISIBLE_DEVICES as it would for a real one.
mkdir state spool
for gpu in gpu0 gpu1; do mknod "$gpu" c 1 3; done
echo "Name=gpu File=$PWD/gpu[0-1]" > gres.conf
cat > slurm.conf << END
ClusterName=test
SlurmctldHost=localhost
SlurmUser=root
AuthInfo=socket=$PWD/munge.socket
StateSaveLocation=$PWD/state
SlurmdSpoolDir=$PWD/spool
SlurmctldPidFile=$PWD/slurmctld.pid
SlurmdPidFile=$PWD/slurmd.pid
JobCompType=jobcomp/filetxt
JobCompLoc=$PWD/jobs.txt
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SlurmdParameters=config_overrides
GresTypes=gpu
NodeName=node NodeHostname=localhost CPUs=32 RealMemory=262144 Gres=gpu:2
PartitionName=all Nodes=node Default=YES
END
export SLURM_CONF=$PWD/slurm.conf PATH=$PATH:/usr/sbin

mungekey --create --keyfile munge.key
munged --force --key-file "$PWD/munge.key" --socket "$PWD/munge.socket" --pid-file "$PWD/munge.pid" \
    --log-file "$PWD/munge.log" --seed-file "$PWD/munge.seed" 2> /dev/null
slurmctld -D &> slurmctld.log &
slurmd -D -N node &> slurmd.log &
timeout 60 sh -c 'until [ "$(sinfo --noheader --format %T)" = idle ]; do sleep 1; done' || { cat ./*.log >&2; exit 1; }
echo ready
cat > /dev/null
