"""What every layer uses: errors, findings, devices, weights and the steps of a pipeline."""
