"""Networks, and the extractor that trains one."""
