"""Many runs: launching them, searching over their settings, and comparing them."""
