apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: ifac
resources:
  - namespace.yaml
  - ../../base
  # Leave out either of these two if you do not need it.
  - ../../monitoring
  - ../../nightly
images:
  - name: ifac
    newName: registry.example.com/ifac
    newTag: model-1
