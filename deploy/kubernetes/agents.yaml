apiVersion: v1
kind: Namespace
metadata:
  name: agents
---
# Leaves every pod in the namespace no way out but lasthop and the cluster's DNS.
# Policies add up, so another one that selects these pods can open more.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: only-through-lasthop
  namespace: agents
spec:
  podSelector: {}
  policyTypes: [Egress]
  egress:
    - to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: lasthop}
          podSelector:
            matchLabels: {app.kubernetes.io/name: lasthop}
      ports:
        - {protocol: TCP, port: 4700}
        - {protocol: TCP, port: 4750}
    - to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: kube-system}
          podSelector:
            matchLabels: {k8s-app: kube-dns}
      ports:
        - {protocol: UDP, port: 53}
        - {protocol: TCP, port: 53}
