# Buy and sell assets, on generated prices or env.kwargs.prices=FILE.csv; continuous actions
id: rlexp.tasks.trading:Trading-v0
