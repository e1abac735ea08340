"""The task graph, cache keys, artifact store and executors. Nothing here knows about students."""
