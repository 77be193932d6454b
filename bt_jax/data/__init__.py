"""From users' files to split, decoded and augmented pixels."""
