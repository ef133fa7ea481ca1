"""The worker's HTTP server: health probes, metrics, the classify API and the playground page."""
