apiVersion: v1
kind: Namespace
metadata:
  name: lasthop
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: lasthop
  namespace: lasthop
data:
  lasthop.toml: |
    [policy]
    # List the cluster's own ranges here if they are not private ones.
    internal_cidrs = []

    [[service.keys]]
    name = "my-agent"
    role = "agent"
    key = { env = "AGENT_KEY" }

    [[service.keys]]
    name = "operator"
    role = "admin"
    key = { env = "ADMIN_KEY" }

    [proxy]
    agent_secrets = { my-agent = { env = "AGENT_PROXY_SECRET" } }
