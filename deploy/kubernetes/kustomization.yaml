# kubectl apply -k deploy/kubernetes
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [flawscope.yaml, autoscaling.yaml]
images:
  - name: flawscope
    newName: registry.example.com/flawscope # where you pushed the image
