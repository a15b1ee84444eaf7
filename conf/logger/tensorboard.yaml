# Event files in the run's tensorboard/ folder
tensorboard:
  _target_: rlexp.loggers.tensorboard.TensorBoardOutput
