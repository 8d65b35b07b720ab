"""What the hub and its branches agree on."""

ID_HEADER = "Delivery-Id"
MAX_BYTES = 100 * 2**20
