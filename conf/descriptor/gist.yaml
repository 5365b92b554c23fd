name: gist
_target_: pictier.stages.extract.Gist
