# A Ray cluster that is already running
_target_: rlexp.study.launchers.Ray
most_at_once: 256
ray:
  init:               # as for ray.init
    address: auto     # $RAY_ADDRESS, or the cluster that this machine is in
    log_to_driver: false
    logging_level: error
  remote:             # as for ray.remote, for each run
    num_cpus: 1
    num_gpus: 0
    max_retries: 3    # a run whose worker is lost goes on from its checkpoint
