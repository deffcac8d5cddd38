"""What the status page and the metrics share: counts over the whole site."""
