apiVersion: v2
name: stanchion
description: Keeps Kubernetes clusters compliant and safe from destructive change
type: application
version: 0.1.0
appVersion: 0.1.0
# From this version a token names the node that its pod runs on.
kubeVersion: ">=1.30.0-0"
