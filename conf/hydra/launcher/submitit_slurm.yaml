# A Slurm job array. Any other key goes to submitit as a Slurm parameter.
_target_: rlexp.study.launchers.Submitit
cluster: slurm
name: rlexp
partition: null
account: null
timeout_min: 240
cpus_per_task: 1
gpus_per_node: null
mem_gb: 8
signal_delay_s: 120    # the warning comes this long before the time limit, to save in
max_num_timeout: 100   # how often a run that reaches the limit is requeued
array_parallelism: 64
