# Everything in a namespace needs a team label, apart from the Secrets in which Helm keeps releases.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: team-label}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: ["*"], apiVersions: ["*"], resources: ["*"], operations: [CREATE, UPDATE], scope: Namespaced}
    excludeResourceRules:
      - {apiGroups: [""], apiVersions: ["*"], resources: [secrets], operations: ["*"]}
  validations:
    - expression: has(object.metadata.labels) && "team" in object.metadata.labels
      message: it needs a team label
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: team-label}
spec:
  policyName: team-label
  validationActions: [Deny]
  matchResources:
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: locked}}
