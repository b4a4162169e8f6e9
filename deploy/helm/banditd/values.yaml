# The image that deploy/Dockerfile builds. The tag defaults to the chart's appVersion.
image:
  repository: banditd
  tag: ""

# The experiments file, as TOML. Pods pick up a change without a restart.
experiments: ""

# Pods learn as one, and outlive each other, through Valkey or Redis.
valkey:
  # redis://HOST:PORT or rediss://HOST:PORT, without a password.
  url: ""
  # With the name of a primary here, the url names its Sentinels: redis://A:26379,B:26379.
  sentinel: ""
  # Releases that share decisions need the same prefix and the same secret.
  prefix: banditd
  # A Secret that holds the password, and its key.
  passwordSecret: ""
  passwordKey: password
  # A Secret whose ca.crt is trusted for rediss://, in place of the public authorities.
  caSecret: ""
  # A Secret of the type kubernetes.io/tls, for a server that wants a client certificate.
  certSecret: ""

# The volume for the data folder. With Valkey it defaults to an emptyDir. Without, it is all that
# remembers, so it must be given: `persistentVolumeClaim: {claimName: …}` for a single pod, or
# `emptyDir: {medium: ""}` to try things out and lose them with the pod.
dataVolume: {}

# A Secret of your own with the keys `secret` and `admin-token`. Otherwise the chart makes one at
# install and keeps it. `helm template` and Argo CD cannot read the cluster, so they need this.
existingSecret: ""

# gRPC is on 127.0.0.1 at this port, and at /run/banditd/banditd.sock in the volume banditd-run.
port: 50051
# Probes and metrics. The kubelet dials the pod's address: in an IPv6 cluster use "[::]".
opsHost: 0.0.0.0
opsPort: 9464

# For the Prometheus Operator: scrapes the pods of this namespace that have the sidecar.
podMonitor:
  enabled: false
  # The labels by which your Prometheus picks its PodMonitors.
  labels: {}
  # Narrows it to some pods, such as {matchLabels: {app: shop}}, if two releases share a namespace.
  selector: {}

# docs/kubernetes.md gives the measurements behind these. No CPU limit: throttling would add tens
# of milliseconds to calls that take microseconds, and one thread serves them anyway.
resources:
  requests:
    cpu: 50m
    memory: 64Mi
  limits:
    memory: 256Mi

# More flags, such as ["--threads", "2"].
extraArgs: []

# With a url, the chart serves the dashboard at the Service RELEASE-banditd-dashboard. Point an
# Ingress or a Gateway that serves HTTPS at that.
dashboard:
  # Where people reach it, such as https://bandit.example.com.
  url: ""
  port: 8480
  resources:
    requests:
      cpu: 10m
      memory: 32Mi
    limits:
      memory: 256Mi

# With an image here, the chart also makes a minimal Deployment of it with the sidecar. For your
# own Deployment, leave it empty and include the templates as templates/app.yaml does.
app:
  image: ""
  replicas: 1
