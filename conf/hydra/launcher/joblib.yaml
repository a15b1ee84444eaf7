# This machine, one run for each core unless `jobs` says otherwise
_target_: rlexp.study.launchers.Local
n_jobs: -1  # another name for `jobs`
