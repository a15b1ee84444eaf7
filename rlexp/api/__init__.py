"""The functions of the package itself. Like the command line, they are a thin front on `commands`.

Each imports its command when it is called, so that `import rlexp` does not wait for PyTorch.
"""
