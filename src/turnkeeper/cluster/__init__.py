"""Running a gateway as one node of several. Without `store.url`, this package is not imported."""
