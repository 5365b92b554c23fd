"""From files to a collection's pictures: what `build`, `add` and `sync` share."""
