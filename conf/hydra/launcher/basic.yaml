# This machine, `jobs` runs at once
_target_: rlexp.study.launchers.Local
