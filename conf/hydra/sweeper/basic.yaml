# Every combination of the values. For anything cleverer there is `rlexp search`.
params: null
