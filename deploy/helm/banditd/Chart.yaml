apiVersion: v2
name: banditd
description: Adds the banditd sidecar to any Deployment
type: application
version: 0.1.0
appVersion: 0.1.0
