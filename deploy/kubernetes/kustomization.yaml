apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [settings.yaml, service.yaml, proxy.yaml, agents.yaml]
images:
  # Point this at the registry to which you pushed the image.
  - {name: lasthop, newName: lasthop, newTag: 0.1.0}
