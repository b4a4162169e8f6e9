apiVersion: v2
name: banditd
description: Adds the banditd sidecar to any Deployment
type: application
# Native sidecars. The suffix admits the versions of cloud providers, such as 1.29.4-gke.1.
kubeVersion: ">=1.29.0-0"
version: 0.1.0
appVersion: 0.1.0
