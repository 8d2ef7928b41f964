"""One reader for each way of storing labels. Each returns those of the pictures that it knows."""
