"""`pictier open`: a thin server on loopback, between the gallery's page and a `Collection`."""
