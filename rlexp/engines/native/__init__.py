"""A graph as machine code, made by LLVM inside this process.

ONNX Runtime spends most of a microsecond on each node and makes a pass over memory for each, which is half of
a small update. Here a run of elementwise nodes is one loop, a change of layout is only other strides, and the
whole graph is one call.

`schedule`, `packing` and `convolutions` turn nodes into kernels, `placement` gives them memory, `loops` and `products`
write each kernel in LLVM's language, and `machine` compiles and loads the whole. With several threads, `splitting` cuts
up the large kernels and a `thread_pool` runs them.
"""
