"""The web app of `pictier open`, and the offline page of `pictier report`. `static/` is their front end."""
