"""Letting a policy's `nn.Module` be called, inspected and saved as any other."""

from rlexp.agents.acting import Policy


def share_weights(policy: Policy) -> None:
    """Point the module's own tensors at the state's memory, which is what training and loading write to."""
    network, module = policy.network, policy.network.module
    if module.training:  # as an update leaves it; a call would then move its batch statistics
        module.eval()
    if "initial_state" in vars(network):
        return
    first = network.initial_state()  # it reads the module's tensors, and fresh exploration asks for it again
    vars(network)["initial_state"] = lambda: {key: value.clone() for key, value in first.items()}
    tensors = module.state_dict(keep_vars=True)
    for name, view in network.views(policy.state).items():
        tensors[name].data = view
