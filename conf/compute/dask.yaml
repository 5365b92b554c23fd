name: dask
address: null  # a scheduler's address; null starts a cluster on loopback
workers: null  # of that cluster; one per core
