name: local
workers: null  # one per core
