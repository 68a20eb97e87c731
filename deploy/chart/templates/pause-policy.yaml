{{- if .Values.operator.enabled }}
{{- $owner := dict "stanchion.dev/namespace" .Release.Namespace }}
# Pausing a pool that Stanchion has paused changes nothing in it, so Stanchion cannot see that write and would lift
# the pause. Only admission sees it. This policy refuses nothing: it tells the writer how to make the pause hold.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: stanchion-pause
  annotations: {{ toJson $owner }}
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - apiGroups: [machineconfiguration.openshift.io]
        apiVersions: [v1]
        resources: [machineconfigpools]
        operations: [UPDATE]
  matchConditions:
    - name: was-paused-by-stanchion
      expression: >-
        oldObject.?spec.?paused.orValue(false) &&
        oldObject.metadata.?annotations[?'stanchion.dev/pause'].hasValue() &&
        !oldObject.metadata.annotations['stanchion.dev/pause'].contains('"lapsed":true')
    # Stanchion's own changes to a pause all change the annotation.
    - name: leaves-the-pause-as-it-is
      expression: >-
        object.?spec.?paused.orValue(false) &&
        object.metadata.?annotations[?'stanchion.dev/pause'].orValue('') ==
        oldObject.metadata.?annotations[?'stanchion.dev/pause'].orValue('')
    # The pools' controller, ours or the Machine Config Operator, sets the config to roll out.
    - name: is-not-from-a-controller
      expression: >-
        object.?spec.?configuration == oldObject.?spec.?configuration &&
        request.userInfo.username != 'system:serviceaccount:{{ .Release.Namespace }}:stanchion-operator' &&
        !request.userInfo.username.startsWith('system:serviceaccount:openshift-machine-config-operator:')
  validations:
    # A server-side apply does leave a trace, and that pause holds.
    - expression: >-
        dyn(object.metadata).?managedFields.orValue([]).exists(entry,
        entry.?manager.orValue('') != 'stanchion-pause' && entry.?fieldsV1[?'f:spec'][?'f:paused'].hasValue())
      messageExpression: >-
        'Stanchion has paused this pool and will unpause it, even if you set paused too. To keep it paused, run: ' +
        'kubectl patch mcp/' + request.name +
        ' --type merge -p \'{"metadata":{"annotations":{"stanchion.dev/pause":null}},"spec":{"paused":true}}\''
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: stanchion-pause
  annotations: {{ toJson $owner }}
spec:
  policyName: stanchion-pause
  validationActions: [Warn]
{{- end }}
