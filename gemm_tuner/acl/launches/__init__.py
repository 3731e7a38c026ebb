"""The kernels that one inference launches, as ACL's timers list them."""
