name: thumbnail
_target_: cheap_thumbnail.Thumbnail
