# submitit's stand-in for Slurm on this machine, `jobs` runs at once
_target_: rlexp.study.launchers.Submitit
cluster: local
timeout_min: 240
max_num_timeout: 5
