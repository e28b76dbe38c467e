"""Files on disk: atomic writes, versioned HDF5 and leases."""
