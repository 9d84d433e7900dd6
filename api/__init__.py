"""The HTTP service. It installs as `tiler_api`."""
