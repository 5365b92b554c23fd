"""What every stage runs on: the cache, threads or Dask, atomic files and the console."""
