# Refuses every write of admitwatch's account that is not a dry run. It needs Kubernetes 1.30.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: admitwatch-only-dry-runs
  labels:
    app.kubernetes.io/name: admitwatch
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: ["*"]
        apiVersions: ["*"]
        resources: ["*"]
        operations: [CREATE, UPDATE]
    # admitwatch authenticates its callers with these reviews, which store nothing.
    excludeResourceRules:
      - apiGroups: [authentication.k8s.io, authorization.k8s.io]
        apiVersions: ["*"]
        resources: ["*"]
        operations: [CREATE]
  matchConditions:
    # Change this too if you install admitwatch in another namespace, or under another name.
    - name: is-admitwatch
      expression: >-
        has(request.userInfo.username) &&
        request.userInfo.username == 'system:serviceaccount:admitwatch:admitwatch'
  validations:
    - expression: has(request.dryRun) && request.dryRun
      message: the account of admitwatch may send only dry runs
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: admitwatch-only-dry-runs
  labels:
    app.kubernetes.io/name: admitwatch
spec:
  policyName: admitwatch-only-dry-runs
  validationActions: [Deny]
