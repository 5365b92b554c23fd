"""What is wrong with a collection: copies, leaks, wrong labels and bad images."""
