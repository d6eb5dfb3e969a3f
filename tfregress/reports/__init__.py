"""What a user reads: the `terminal`, the `page` and `plots`, which share `effects` and `charts`."""
