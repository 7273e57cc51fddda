"""Networks, distributions and optimisers with a leading axis of independent rows."""
