apiVersion: v2
name: dungeon
description: The Dungeon Game as a gRPC service
version: 0.4.0
appVersion: 0.4.0
# The first release with gRPC probes on by default.
kubeVersion: ">=1.24.0-0"
