# @package _global_
rerank: null
